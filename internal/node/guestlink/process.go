package guestlink

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// Background makes a [Job] a process. Its functions are called from [Link.Run], in turn with the output's.
type Background struct {
	Terminal *sandbox.TerminalSize
	// Stdin keeps the input open, as a terminal does.
	Stdin    bool
	FileTool bool
	// Started is called once the program runs. One that can't start only ends.
	Started func(pid int, controls *Controls)
	// Exited, if set, lets the program's children outlive it, and is called if they do.
	Exited func(Outcome)
	// Channel, if set, gets what the program writes to its descriptor 3.
	Channel func([]byte)
}

func (b *Background) onWire() *guestwire.Background {
	if b == nil {
		return nil
	}
	background := &guestwire.Background{Channel: b.Channel != nil, Linger: b.Exited != nil, FileTool: b.FileTool}
	if b.Terminal != nil {
		background.Terminal = new(sizeOnWire(*b.Terminal))
	}
	return background
}

func sizeOnWire(size sandbox.TerminalSize) guestwire.TerminalSize {
	return guestwire.TerminalSize{Columns: uint16(size.Columns), Rows: uint16(size.Rows)}
}

// receiveProcess needs no budget of frames, as nothing is kept for each.
func receiveProcess(c *Controls, identity guestwire.Identity, job Job, output func(sandbox.Stream, []byte)) (Outcome, error) {
	b := job.Background
	for started, exited := false, false; ; {
		frame, err := c.frames.Receive()
		if err != nil {
			return Outcome{}, err
		}
		switch {
		case frame.Type == guestwire.FrameStdout:
			output(sandbox.Stdout, frame.Payload)
		case frame.Type == guestwire.FrameStderr:
			output(sandbox.Stderr, frame.Payload)
		case frame.Type == guestwire.FrameChannel && b.Channel != nil:
			b.Channel(frame.Payload)
		case frame.Type == guestwire.FrameStarted && !started:
			var news guestwire.Started
			if err := frame.Decode(guestwire.FrameStarted, &news); err != nil {
				return Outcome{}, err
			} else if news.Identity != identity || news.PID < 1 {
				return Outcome{}, errMismatch
			}
			started = true
			job.begin(c.conn)
			b.Started(int(news.PID), c)
		case frame.Type == guestwire.FrameExited && b.Exited != nil && started && !exited:
			outcome, err := decodeResult(frame, guestwire.FrameExited, identity)
			if err != nil {
				return Outcome{}, err
			}
			exited = true
			b.Exited(outcome)
		default:
			return decodeResult(frame, guestwire.FrameResult, identity)
		}
	}
}

// Controls talks to a running process. It is safe for concurrent use.
type Controls struct {
	conn   net.Conn
	frames *guestwire.Stream
	// input is nil for a process without any.
	input       net.Conn
	inputClosed atomic.Bool
	// Each holds a token during a write to its stream.
	sending, feeding chan struct{}
}

// What becomes of a write.
var (
	ErrNoInput = errors.New("the process takes no input")
	ErrStalled = errors.New("the sandbox has stopped reading")
)

// inputChunkBytes is how much a process must take within [sandbox.InputPatience].
const inputChunkBytes = 32 << 10

func (l *Link) newControls(conn net.Conn, frames *guestwire.Stream, request guestwire.Request) (c *Controls, err error) {
	c = &Controls{conn: conn, frames: frames, sending: make(chan struct{}, 1), feeding: make(chan struct{}, 1)}
	if !request.Stdin {
		c.inputClosed.Store(true)
		return c, nil
	}
	if c.input, err = l.session.OpenStream(); err != nil {
		return nil, err
	}
	go func() {
		_, _ = c.input.Read(make([]byte, 1)) // The guest only ever closes it, once the program has.
		c.closeInput()
	}()
	return c, guestwire.NewStream(c.input).Send(guestwire.FrameStdin, request.Identity)
}

func (c *Controls) closeInput() {
	if !c.inputClosed.Swap(true) {
		_ = c.input.SetDeadline(time.Now())
		c.input.Close()
	}
}

// Write gives the process input, whole and in turn with other writes, and returns how much of it the sandbox took.
func (c *Controls) Write(ctx context.Context, input sandbox.ProcessInput) (int64, error) {
	var taken atomic.Int64
	err := inTurn(ctx, c.feeding, func() error {
		for chunk := range slices.Chunk(input.Data, inputChunkBytes) {
			if c.inputClosed.Load() {
				return ErrNoInput
			}
			_ = c.input.SetWriteDeadline(time.Now().Add(sandbox.InputPatience))
			stop := context.AfterFunc(ctx, func() { _ = c.input.SetWriteDeadline(time.Now()) })
			n, err := c.input.Write(chunk)
			taken.Add(int64(n))
			switch {
			case !stop():
				return ctx.Err()
			case errors.Is(err, yamux.ErrTimeout) && !c.inputClosed.Load():
				return ErrStalled
			case err != nil:
				return ErrNoInput
			}
		}
		if input.Close {
			c.closeInput()
		}
		return nil
	})
	return taken.Load(), err
}

// Signal signals the process's group.
func (c *Controls) Signal(ctx context.Context, number uint8) error {
	return c.send(ctx, guestwire.FrameSignal, guestwire.Signal{Number: number})
}

// Resize sets the size of its terminal.
func (c *Controls) Resize(ctx context.Context, size sandbox.TerminalSize) error {
	return c.send(ctx, guestwire.FrameResize, sizeOnWire(size))
}

func (c *Controls) send(ctx context.Context, frameType guestwire.FrameType, message any) error {
	ctx, cancel := context.WithTimeoutCause(ctx, sandbox.InputPatience, ErrStalled)
	defer cancel()
	return inTurn(ctx, c.sending, func() error {
		_ = c.frames.Send(frameType, message) // It fails only for a process that has ended, which needs none.
		return nil
	})
}

// inTurn runs a write once it has the token. It returns when ctx ends, even though
// a guest that doesn't read holds the write up until the link is closed.
func inTurn(ctx context.Context, token chan struct{}, write func() error) error {
	select {
	case token <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	done := make(chan error, 1)
	go func() {
		defer func() { <-token }()
		done <- write()
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
