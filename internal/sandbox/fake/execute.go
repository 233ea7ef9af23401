package fake

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Script is what a command appears to do. A command without one does nothing,
// and exits with 0.
type Script struct {
	Stdout, Stderr []byte
	// EchoStdin adds the command's input to Stdout.
	EchoStdin bool
	Writes    map[string][]byte
	Deletes   []string
	ExitCode  int
	// KilledBy ends the command as if it had met that limit.
	KilledBy sandbox.KillReason
	// Hang makes the command last until something kills it.
	Hang bool
}

// Script sets what every command with this argv appears to do.
func (n *Node) Script(argv []string, script Script) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.scripts[strings.Join(argv, "\x00")] = script
}

// Commands returns the commands that have been accepted, in order.
func (n *Node) Commands() []sandbox.Command {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.commands)
}

// run is one command. Its events are set before started is closed, and the
// rest before done is.
type run struct {
	argv          []string
	cancel        context.CancelFunc
	started, done chan struct{}
	events        []sandbox.Event
	result        sandbox.Result
	err           error
}

// Execute implements [sandbox.Environment]. A detached command runs on until its timeout.
func (n *Node) Execute(ctx context.Context, handle sandbox.Handle, command sandbox.Command, sink sandbox.Sink) (sandbox.Result, error) {
	b, err := n.find(handle)
	if err != nil {
		return sandbox.Result{}, err
	}
	r, err := n.submit(b, command)
	if err != nil {
		return sandbox.Result{}, err
	}
	detached := make(chan struct{})
	defer context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), sandbox.ErrDetached) {
			close(detached)
		} else {
			r.cancel()
		}
	})()
	select {
	case <-r.started:
	case <-detached:
		return sandbox.Result{}, ctx.Err()
	}
	for i := 0; sink != nil && i < len(r.events); i++ {
		sink(r.events[i])
	}
	select {
	case <-r.done:
		return r.result, r.err
	case <-detached:
		return sandbox.Result{}, ctx.Err()
	}
}

func (n *Node) submit(b *box, command sandbox.Command) (*run, error) {
	if err := command.Validate(); err != nil {
		return nil, err
	}
	if command.Network && !b.spec.HasEgress() {
		return nil, sandbox.ErrRejected.Errorf("the command asks for the network, and this sandbox has no egress")
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if r := b.runs[command.ID]; r != nil {
		if !slices.Equal(r.argv, command.Argv) {
			return nil, sandbox.ErrRejected.Errorf("the command id %s belongs to a different command", command.ID)
		}
		return r, nil
	}
	cancelled, cancel := context.WithCancel(context.Background())
	r := &run{argv: command.Argv, cancel: cancel, started: make(chan struct{}), done: make(chan struct{})}
	b.runs[command.ID], n.commands = r, append(n.commands, command)
	script := n.scripts[strings.Join(command.Argv, "\x00")]
	go func() {
		defer close(r.done)
		select {
		case b.turn <- struct{}{}:
			defer func() { <-b.turn }()
			r.err = r.begin(b, command, script)
		case <-cancelled.Done():
			r.result.SetKilled(sandbox.KilledCancelled)
		}
		close(r.started)
		if r.err == nil && r.result.KilledBy == "" && script.Hang {
			r.result.SetKilled(awaitKill(cancelled, b, r.result.Timeout))
		}
	}()
	return r, nil
}

func (r *run) begin(b *box, command sandbox.Command, script Script) (err error) {
	if b.destroyed.Err() != nil {
		return gone(b.handle)
	}
	if r.result.Timeout, err = command.EffectiveTimeout(b.spec.Limits, time.Now()); err != nil {
		return err
	}
	if directory := command.WorkingDirectory; directory != "" && directory != "." {
		if _, err := b.files.Stat(b.destroyed, directory); err != nil {
			return err
		}
	}
	r.result.SetExited(script.ExitCode)
	if script.KilledBy != "" {
		r.result.SetKilled(script.KilledBy)
	}
	if script.EchoStdin {
		script.Stdout = slices.Concat(script.Stdout, command.Stdin)
	}
	room := command.MaximumOutputBytes
	r.result.Stdout, r.result.StdoutTruncated = r.emit(sandbox.Stdout, script.Stdout, &room)
	r.result.Stderr, r.result.StderrTruncated = r.emit(sandbox.Stderr, script.Stderr, &room)
	changes := b.files.ApplyCommand(script.Writes, script.Deletes)
	kept := min(len(changes), int(b.spec.Limits.FilesChangedMax))
	r.result.FilesChanged, r.result.FilesChangedTruncated = changes[:kept], kept < len(changes)
	return nil
}

func (r *run) emit(stream sandbox.Stream, data []byte, room *int64) (kept []byte, truncated bool) {
	if truncated = int64(len(data)) > *room; truncated {
		data = data[:*room]
		r.result.SetKilled(sandbox.KilledOutputLimit)
	}
	if *room -= int64(len(data)); len(data) > 0 {
		r.events = append(r.events, sandbox.Event{Number: int64(len(r.events)) + 1, Stream: stream, Data: data})
	}
	return data, truncated
}

func awaitKill(cancelled context.Context, b *box, timeout time.Duration) sandbox.KillReason {
	select {
	case <-time.After(timeout):
		return sandbox.KilledTimeout
	case <-b.destroyed.Done():
		if errors.Is(b.destroyed.Err(), context.DeadlineExceeded) {
			return sandbox.KilledExpired
		}
	case <-cancelled.Done():
	}
	return sandbox.KilledCancelled
}
