package guest

import (
	"context"
	"sync"
	"syscall"
	"time"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

const (
	// lastWordsGrace is how long a program's children get to end with it, as the
	// tail of a pipeline does, before it is said to have left them behind.
	lastWordsGrace = 100 * time.Millisecond
	// lingerInterval is only a backstop: the last of them is reaped by the guest, which then looks.
	lingerInterval = time.Second
)

// superviseProcess is supervise, for a program that the node talks to, and whose children may outlive it.
func (r running) superviseProcess(ctx context.Context, program child) (guestwire.Result, error) {
	if err := r.out.Send(guestwire.FrameStarted, guestwire.Started{Identity: r.Identity, PID: int32(program.pid)}); err != nil {
		return guestwire.Result{}, err
	}
	ctx, stop := context.WithCancel(ctx)
	var obeying sync.WaitGroup
	defer obeying.Wait()
	defer stop()
	obeying.Go(func() { r.obey(ctx, program.pid) })

	result, err := r.supervise(ctx, program)
	if err != nil || result.Breach != "" || ctx.Err() != nil || !r.Background.Linger {
		return result, err
	}
	if over, err := r.awaitChildren(ctx, time.After(lastWordsGrace)); over || err != nil {
		return result, err
	}
	result.Identity = r.Identity
	// Apart, as a slow reader holds this up, and must not put off the death of children that pass a limit.
	r.pipes.relays.Go(func() {
		r.pipes.drain()
		_ = r.out.Send(guestwire.FrameExited, result) // A broken stream ends ctx.
	})
	_, err = r.awaitChildren(ctx, nil)
	return result, err
}

// obey passes on the node's signals and sizes. One that comes too late does nothing, as on Linux.
func (r running) obey(ctx context.Context, pid int) {
	for {
		select {
		case <-ctx.Done():
			return
		case frame := <-r.controls:
			var signal guestwire.Signal
			var size guestwire.TerminalSize
			if frame.Decode(guestwire.FrameSignal, &signal) == nil {
				_ = syscall.Kill(-pid, syscall.Signal(signal.Number))
			} else if frame.Decode(guestwire.FrameResize, &size) == nil && r.pipes.terminal != nil {
				_ = resizeTerminal(r.pipes.terminal, size)
			}
		}
	}
}

// awaitChildren reports whether the enclosure is empty or must be emptied, or else returns at the deadline.
func (r running) awaitChildren(ctx context.Context, deadline <-chan time.Time) (over bool, _ error) {
	for {
		reaped := r.spawner.nextReaping()
		if empty, err := r.seat.isEmpty(); empty || err != nil {
			return true, err
		}
		select {
		case <-reaped:
		case <-time.After(lingerInterval):
		case <-deadline:
			return false, nil
		case <-ctx.Done():
			return true, nil
		case <-r.seat.condemned:
			return true, r.seat.verdict.err
		}
	}
}
