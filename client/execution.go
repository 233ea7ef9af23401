package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

// cancelGrace is how long Run goes on after its context has ended.
const cancelGrace = 5 * time.Second

// execution holds what commands and cells have in common. R is the result of one.
type execution[R any] struct {
	path     string
	killedBy func(*R) string
}

var (
	commands = execution[Result]{"commands", func(r *Result) string { return r.KilledBy }}
	cells    = execution[CellResult]{"cells", func(r *CellResult) string { return r.KilledBy }}
)

// commandState is what the server says of a command or a cell that it has accepted.
type commandState struct {
	CommandID string `json:"command_id"`
	CellID    string `json:"cell_id"`
	SandboxID string `json:"sandbox_id"`
	State     string `json:"state"`
}

func (s commandState) id() string { return cmp.Or(s.CommandID, s.CellID) }

// run sends the request that starts one, and follows it as the command says to.
func (k execution[R]) run(ctx context.Context, s *Sandbox, start request, command Command) (*R, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if command.IdempotencyKey != "" {
		start.header.Set("Idempotency-Key", command.IdempotencyKey)
	}

	// Under an Idempotency-Key a hang-up doesn't kill. So the requests outlast the
	// wish for the command, to learn its id and then to cancel it.
	wanted, abandonBecause := context.WithCancelCause(ctx)
	abandon := func() { abandonBecause(nil) }
	defer abandon()
	lingering, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer hangUp()
	helpers.Go(func() {
		if await(lingering, wanted.Done()) {
			await(lingering, time.After(cancelGrace))
			hangUp()
		}
	})
	var (
		killing sync.WaitGroup
		killed  *R
	)
	defer killing.Wait()
	unfinished, finish := context.WithCancel(lingering)
	defer finish()

	w := &watcher{client: s.client, stdout: command.Stdout, stderr: command.Stderr, writeFailed: abandon, inlineBytes: command.InlineBytes}
	if command.Bridge != nil {
		w.calls = &answerer{client: s.client, bridge: command.Bridge, ctx: wanted, failed: abandonBecause, seen: map[string]bool{}}
		defer w.calls.handlers.Wait()
		defer abandon()
	}
	w.started = func(state commandState) {
		killing.Go(func() {
			if await(unfinished, wanted.Done()) {
				killed, _ = k.cancel(unfinished, s.client.Sandbox(state.SandboxID), state.id()) // Run has a better error.
			}
		})
		if command.Started != nil {
			command.Started(state.id())
		}
	}
	result, err := k.watch(wanted, lingering, w, start)
	if _, pending := errors.AsType[*ApprovalPendingError](err); pending {
		finish()
		return nil, err
	}
	stopped := context.Cause(wanted)
	if err != nil {
		// Nobody will see what the command does from here on.
		abandon()
		killing.Wait()
		result = killed
	}
	if err != nil || k.killedBy(result) == "CANCELLED" {
		err = cmp.Or(ctx.Err(), stopped, err)
	}
	return result, cmp.Or(w.writeErr, err)
}

// await reports whether a channel was ready before ctx ended.
func await[T any](ctx context.Context, ready <-chan T) bool {
	select {
	case <-ready:
		return true
	case <-ctx.Done():
		return false
	}
}

func (k execution[R]) attach(ctx context.Context, s *Sandbox, id string, stdout, stderr io.Writer) (*R, error) {
	ctx, letGo := context.WithCancel(ctx)
	defer letGo()
	w := &watcher{client: s.client, stdout: stdout, stderr: stderr, started: func(commandState) {}, writeFailed: letGo}
	result, err := k.watch(ctx, ctx, w, s.request(http.MethodGet, k.path, id, "events"))
	return result, cmp.Or(w.writeErr, err)
}

func (k execution[R]) result(ctx context.Context, s *Sandbox, id string) (*R, error) {
	body, err := s.client.read(ctx, s.request(http.MethodGet, k.path, id))
	if err != nil {
		return nil, err
	}
	if state, err := decode[commandState](s.client, body); err != nil {
		return nil, err
	} else if state.State != "finished" {
		return nil, ErrRunning
	}
	return decode[R](s.client, body)
}

func (k execution[R]) cancel(ctx context.Context, s *Sandbox, id string) (*R, error) {
	return fetch[R](ctx, s.client, s.request(http.MethodPost, k.path, id, "cancel"))
}
