// Package bridge is the node's end of a command's bridge. It turns the lines that
// a script sends into calls, and writes their answers back.
//
// The guest only relays bytes, so all that arrives here is hostile. What it can
// cost is bounded: a buffer for each connection, a goroutine for each answer that
// is owed, and so many lines a second. Past a bound, the script waits.
package bridge

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"sync"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/calls"
)

// What one command's connections may do, together. Refusals and repeats are not
// calls, so the cap on those doesn't bound them.
const (
	// A connection counts as a line, and so does each buffer of one that is too long.
	linesPerSecond = 200
	lineBurst      = 1000
	maxOwedAnswers = 4 * sandbox.MaxBridgeCalls
)

const (
	byteOrderMark = "\uFEFF"
	bufferBytes   = len(byteOrderMark) + sandbox.MaxBridgeRequestBytes + len("\r\n")
)

// Bridge serves one command.
type Bridge struct {
	token    string
	ledger   *calls.Ledger
	announce func(sandbox.BridgeCall)
	lines    *rate.Limiter
	owed     *semaphore.Weighted
}

// New returns a bridge with a new token. Each new call goes in the ledger, and to announce.
func New(ledger *calls.Ledger, announce func(sandbox.BridgeCall)) *Bridge {
	return &Bridge{
		token: rand.Text(), ledger: ledger, announce: announce,
		lines: rate.NewLimiter(linesPerSecond, lineBurst), owed: semaphore.NewWeighted(maxOwedAnswers),
	}
}

// Token returns what each request must carry.
func (b *Bridge) Token() string { return b.token }

// Serve serves one connection, and closes it. It returns when ctx ends, or the
// script has stopped sending and has had its answers. Closing conn must end a
// Read or Write that is under way.
func (b *Bridge) Serve(ctx context.Context, conn io.ReadWriteCloser) {
	defer conn.Close()
	c := &client{Bridge: b, conn: conn, writing: make(chan struct{}, 1)}
	ctx, c.hangUp = context.WithCancel(ctx)
	defer c.hangUp()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	defer c.answering.Wait()
	if b.lines.Wait(ctx) == nil {
		c.readRequests(ctx)
	}
}

// client is one connection.
type client struct {
	*Bridge
	conn      io.ReadWriteCloser
	hangUp    func()
	answering sync.WaitGroup
	// writing holds a token during a write, so that lines don't mix.
	writing chan struct{}
}

func (c *client) readRequests(ctx context.Context) {
	input := bufio.NewReaderSize(c.conn, bufferBytes)
	for skipping := false; ; {
		line, err := input.ReadSlice('\n')
		unfinished := errors.Is(err, bufio.ErrBufferFull)
		if err != nil && !unfinished && !errors.Is(err, io.EOF) || c.lines.Wait(ctx) != nil {
			c.hangUp()
			return
		}
		if !skipping {
			c.handle(ctx, line)
		}
		if skipping = unfinished; errors.Is(err, io.EOF) {
			return
		}
	}
}

// handle takes a line, or the start of one that has filled the buffer.
func (c *client) handle(ctx context.Context, line []byte) {
	line = bytes.TrimPrefix(line, []byte(byteOrderMark))
	line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
	if len(line) > sandbox.MaxBridgeRequestBytes {
		c.write(calls.Refuse(calls.NextOrdinal, calls.TooLarge,
			"the request is over %s; write the data to a file in the workspace, and pass its path", sandbox.Bytes(sandbox.MaxBridgeRequestBytes)).Line())
		return
	}
	if len(bytes.TrimSpace(line)) == 0 {
		return
	}
	var call *calls.Call
	request, refusal := parse(line, c.token)
	if refusal == nil {
		call, refusal = c.ledger.Place(request, c.announce)
	}
	if refusal != nil {
		c.write(refusal.Line())
	} else if c.owed.Acquire(ctx, 1) == nil {
		c.answering.Go(func() {
			defer c.owed.Release(1)
			select {
			case <-call.Answered():
				c.write(call.Line())
			case <-ctx.Done():
			}
		})
	}
}

func (c *client) write(line []byte) {
	c.writing <- struct{}{}
	defer func() { <-c.writing }()
	if _, err := c.conn.Write(line); err != nil {
		c.hangUp()
	}
}
