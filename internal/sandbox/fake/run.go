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
	// Egress goes to the audit spool, if the command asked for the network.
	Egress []sandbox.EgressDecision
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
	kill          context.CancelCauseFunc
	started, done chan struct{}
	events        []sandbox.Event
	result        sandbox.Result
	err           error

	// The rest is under the node's lock.
	followers int
	// abandoned runs while the command has no follower.
	abandoned *time.Timer
}

func (r *run) finished() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// queueLocked accepts a command, to run after those before it.
func (n *Node) queueLocked(b *box, command sandbox.Command) *run {
	life, kill := context.WithCancelCause(b.life)
	r := &run{argv: command.Argv, kill: kill, started: make(chan struct{}), done: make(chan struct{})}
	b.runs[command.ID], n.commands = r, append(n.commands, command)
	script := n.scripts[strings.Join(command.Argv, "\x00")]
	turn, drained := b.drained, make(chan struct{})
	b.drained = drained
	b.users++
	go func() {
		r.perform(life, turn, b, command, script)
		kill(nil)
		n.endUse(b)
		close(r.done)
		// One that was cancelled in the queue still keeps the next waiting.
		<-turn
		close(drained)
	}()
	return r
}

func (r *run) perform(life context.Context, turn <-chan struct{}, b *box, command sandbox.Command, script Script) {
	select {
	case <-turn:
	case <-life.Done():
	}
	if life.Err() != nil {
		r.result.SetKilled(killReason(life))
	} else {
		r.err = r.begin(b, command, script)
	}
	close(r.started)
	if r.err == nil && r.result.KilledBy == "" && script.Hang {
		running, cancel := context.WithTimeoutCause(life, r.result.Timeout, killed(sandbox.KilledTimeout))
		defer cancel()
		<-running.Done()
		r.result.SetKilled(killReason(running))
	}
}

func killReason(ended context.Context) sandbox.KillReason {
	reason, _ := errors.AsType[killed](context.Cause(ended))
	return sandbox.KillReason(reason)
}

func (r *run) begin(b *box, command sandbox.Command, script Script) (err error) {
	if r.result.Timeout, err = command.EffectiveTimeout(b.spec.Limits, time.Now()); err != nil {
		return err
	}
	if directory := command.WorkingDirectory; directory != "" && directory != "." {
		if _, err := b.files.Stat(context.Background(), directory); err != nil {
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
	if command.Network {
		for _, decision := range script.Egress {
			b.audit.Record(command.ID, decision)
		}
		b.audit.EndCommand(command.ID)
	}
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
