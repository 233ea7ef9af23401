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

// ErrRunning means that a command has no result yet.
var ErrRunning = errors.New("the command is still running; attach to it, or ask again")

// Command is something to run. Set exactly one of Args, Shell and Python.
type Command struct {
	// Args is a program and its arguments, which no shell reads.
	Args []string
	// Shell is source text for bash, or for sh where there is no bash.
	Shell string
	// Python is source text for python3.
	Python string

	// Dir is the working directory, relative to the workspace.
	Dir string
	Env map[string]string
	// Stdin is sent whole, before the command starts. It may hold 64 MiB.
	Stdin []byte
	// Timeout can only lower the class's limit. It is rounded up to whole seconds.
	Timeout time.Duration
	// Network asks for the destinations that the policy allows.
	Network bool
	// PackageInstall asks for those of package registries too.
	PackageInstall bool
	// ApprovalID repeats a command that was an [ApprovalPendingError].
	ApprovalID string
	// Bridge, if set, lets the command call tools.
	Bridge *Bridge
	// InlineBytes lowers how much of each stream the result holds. It is at least 1024.
	InlineBytes int64

	// IdempotencyKey, if set, lets a program that has restarted call Run again and
	// get the first call's result, for as long as the sandbox keeps it. Run's own
	// retries need none.
	IdempotencyKey string

	// Stdout and Stderr, if set, get the output as it comes, from the goroutine
	// that called Run. They get all of it, even if the result has an excerpt.
	Stdout, Stderr io.Writer
	// Started, if set, gets the command's id, once and before any output.
	Started func(commandID string)
}

// commandState is what the server says of a command that it has accepted.
type commandState struct {
	CommandID string `json:"command_id"`
	SandboxID string `json:"sandbox_id"`
	State     string `json:"state"`
}

// Run runs a command once, and waits for its result. A command that exits with
// another code than zero, or meets a limit, is not an error. One that waits for a
// person is an [ApprovalPendingError].
//
// If ctx ends or a writer fails, Run takes up to five seconds more to kill the
// command. It returns that error and, if it could get it, the result so far. If
// the server can't be told, it kills the command 30 seconds after losing its caller.
func (s *Sandbox) Run(ctx context.Context, command Command) (*Result, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	start := s.request(http.MethodPost, "commands").withJSON(struct {
		Args          []string          `json:"command,omitempty"`
		Shell         string            `json:"shell,omitzero"`
		Python        string            `json:"python,omitzero"`
		Dir           string            `json:"working_directory,omitzero"`
		Env           map[string]string `json:"env,omitempty"`
		Stdin         []byte            `json:"stdin_base64,omitempty"`
		Timeout       int64             `json:"timeout_seconds,omitzero"`
		Network       bool              `json:"network,omitzero"`
		Packages      bool              `json:"package_install,omitzero"`
		ApprovalID    string            `json:"approval_id,omitzero"`
		Bridge        *bridgeRequest    `json:"bridge,omitzero"`
		InlineBytes   int64             `json:"inline_bytes,omitzero"`
		Configuration string            `json:"configuration_id,omitzero"`
	}{
		command.Args, command.Shell, command.Python, command.Dir, command.Env, command.Stdin, wholeSeconds(command.Timeout),
		command.Network, command.PackageInstall, command.ApprovalID, command.Bridge.request(), command.InlineBytes, s.configuration,
	})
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
		killed  *Result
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
				killed, _ = s.client.Sandbox(state.SandboxID).Cancel(unfinished, state.CommandID) // Run has a better error.
			}
		})
		if command.Started != nil {
			command.Started(state.CommandID)
		}
	}
	result, err := w.watch(wanted, lingering, start)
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
	if err != nil || result.KilledBy == "CANCELLED" {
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

// Attach waits for the result of a command that was started elsewhere, and copies
// all of its output to the writers, which may be nil. Ending ctx only lets go, but
// a command with no caller is killed after 30 seconds.
func (s *Sandbox) Attach(ctx context.Context, commandID string, stdout, stderr io.Writer) (*Result, error) {
	ctx, letGo := context.WithCancel(ctx)
	defer letGo()
	w := &watcher{client: s.client, stdout: stdout, stderr: stderr, started: func(commandState) {}, writeFailed: letGo}
	result, err := w.watch(ctx, ctx, s.request(http.MethodGet, "commands", commandID, "events"))
	return result, cmp.Or(w.writeErr, err)
}

// Result returns a command's result, or [ErrRunning], without waiting. The server
// keeps a result for up to ten minutes.
func (s *Sandbox) Result(ctx context.Context, commandID string) (*Result, error) {
	body, err := s.client.read(ctx, s.request(http.MethodGet, "commands", commandID))
	if err != nil {
		return nil, err
	}
	if state, err := decode[commandState](s.client, body); err != nil {
		return nil, err
	} else if state.State != "finished" {
		return nil, ErrRunning
	}
	return decode[Result](s.client, body)
}

// Cancel kills a command unless it has ended, and returns its result.
func (s *Sandbox) Cancel(ctx context.Context, commandID string) (*Result, error) {
	return fetch[Result](ctx, s.client, s.request(http.MethodPost, "commands", commandID, "cancel"))
}
