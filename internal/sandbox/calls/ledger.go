// Package calls keeps the books of one command's bridge: the calls that it has
// made, their answers, and the timeout that holding one pauses. A real node and
// the fake share it.
package calls

import (
	"bytes"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const (
	// MaxOrdinal is the highest ordinal that a script may choose.
	MaxOrdinal = 1_000_000
	// NextOrdinal asks [Ledger.Place] for one more than the highest so far.
	NextOrdinal = -1
	// An answer up to this size is always kept, whatever other commands hold.
	smallAnswerBytes = 64 << 10
)

// Ledger is one command's calls. The zero Ledger is ready, and it is safe for
// concurrent use.
type Ledger struct {
	// Room, if set, is the bytes that this and other ledgers may hold in large answers.
	Room *semaphore.Weighted

	mu      sync.Mutex
	calls   map[int64]*Call
	highest int64
	closed  bool
	clock   clock
	// borrowed is this ledger's part of Room.
	borrowed int64
}

// Call is a call that has been placed.
type Call struct {
	request  sandbox.BridgeCall
	answered chan struct{}
	line     []byte

	// The rest is under the ledger's lock.
	settled bool
	// lapse is set by the first hold, and ends it.
	lapse *time.Timer
	held  bool
}

// Answered returns a channel that is closed once the call has its answer.
func (c *Call) Answered() <-chan struct{} { return c.answered }

// Line returns the answer as a script reads it. It is valid after [Call.Answered].
func (c *Call) Line() []byte { return c.line }

// Place records a call and announces it, unless it repeats an earlier one, which
// it then returns.
func (l *Ledger) Place(request sandbox.BridgeCall, announce func(sandbox.BridgeCall)) (*Call, *Refusal) {
	l.mu.Lock()
	defer l.mu.Unlock()
	given := request.Ordinal
	if given == NextOrdinal {
		request.Ordinal = l.highest + 1
	}
	switch earlier := l.calls[request.Ordinal]; {
	case l.closed:
		return nil, Refuse(given, Unavailable, "the command has ended")
	case earlier != nil && earlier.request.Call == request.Call && bytes.Equal(earlier.request.Arguments, request.Arguments):
		return earlier, nil
	case earlier != nil:
		return nil, Refuse(given, OrdinalUsed, "the ordinal %d belongs to a different call; choose another, or leave it out", given)
	case len(l.calls) >= sandbox.MaxBridgeCalls:
		return nil, Refuse(given, TooManyCalls, "the command has made %d calls, which is its limit; do the rest in another command", sandbox.MaxBridgeCalls)
	}
	if l.calls == nil {
		l.calls = map[int64]*Call{}
	}
	call := &Call{request: request, answered: make(chan struct{})}
	l.calls[request.Ordinal], l.highest = call, max(l.highest, request.Ordinal)
	// Under the lock, so that events are in the order of their ordinals.
	announce(request)
	return call, nil
}

// Answer is [sandbox.Bridge.Answer] for a valid answer.
func (l *Ledger) Answer(ordinal int64, answer sandbox.BridgeAnswer) error {
	line := answerLine(ordinal, answer)
	return l.ifOpen(ordinal, func(call *Call) {
		call.settled, call.line = true, l.keep(ordinal, line)
		l.release(call)
		close(call.answered)
	})
}

// keep returns the line, or one that says that there is no room for it. An
// answer stays until the command ends, as its call may be repeated.
func (l *Ledger) keep(ordinal int64, line []byte) []byte {
	size := int64(len(line))
	if l.Room == nil || size <= smallAnswerBytes {
		return line
	}
	if !l.Room.TryAcquire(size) {
		return Refuse(ordinal, Unavailable, "the call has run, but the node has no room for so large an answer; ask for less, or try again later").Line()
	}
	l.borrowed += size
	return line
}

// Hold is [sandbox.Bridge.Hold].
func (l *Ledger) Hold(ordinal int64) error {
	return l.ifOpen(ordinal, func(call *Call) {
		if call.lapse != nil {
			return
		}
		call.held = true
		l.clock.pause()
		call.lapse = time.AfterFunc(sandbox.MaxBridgeHold, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.release(call)
		})
	})
}

// ifOpen changes a call, if that still awaits its answer.
func (l *Ledger) ifOpen(ordinal int64, change func(*Call)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	call, made := l.calls[ordinal]
	if !made {
		return sandbox.ErrNotFound.Errorf("the command has made no call %d", ordinal)
	}
	if !l.closed && !call.settled {
		change(call)
	}
	return nil
}

func (l *Ledger) release(call *Call) {
	if call.held {
		call.held = false
		call.lapse.Stop()
		l.clock.resume()
	}
}

// StartTimeout returns a channel that yields once the command has run for the
// timeout with no call held, or else at the deadline, if that is set. Call it
// once, before any call is placed.
func (l *Ledger) StartTimeout(timeout time.Duration, deadline time.Time) <-chan time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.clock.start(timeout, deadline)
}

// Close records the command's end, and lets go of its answers.
func (l *Ledger) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return
	}
	l.closed = true
	for ordinal, call := range l.calls {
		l.release(call)
		l.calls[ordinal] = nil
	}
	l.clock.stop()
	if l.borrowed > 0 {
		l.Room.Release(l.borrowed)
	}
}
