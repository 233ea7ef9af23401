package fake

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/calls"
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
	// Calls are made in turn, after all of the above but Hang, if the command has
	// the bridge. Each waits for its answer, and adds that line to Stdout.
	Calls []sandbox.BridgeCall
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

// run is one command. Its result and err are set before done is closed.
type run struct {
	argv     []string
	kill     context.CancelCauseFunc
	calls    calls.Ledger
	timedOut <-chan time.Time
	// room is the output that may still be kept.
	room   int64
	done   chan struct{}
	result sandbox.Result
	err    error

	mu     sync.Mutex
	events []sandbox.Event
	// changed is closed, and replaced, at each event.
	changed chan struct{}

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
	r := &run{argv: command.Argv, kill: kill, room: command.MaximumOutputBytes, changed: make(chan struct{}), done: make(chan struct{})}
	b.runs[command.ID], n.commands = r, append(n.commands, command)
	script := n.scripts[strings.Join(command.Argv, "\x00")]
	turn, drained := b.drained, make(chan struct{})
	b.drained = drained
	b.users++
	go func() {
		r.perform(life, turn, b, command, script)
		r.calls.Close()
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
		return
	}
	if r.err = r.begin(b, command, script); r.err != nil {
		return
	}
	r.timedOut = r.calls.StartTimeout(r.result.Timeout, command.RunDeadline)
	for _, call := range script.Calls {
		if command.Bridge && r.result.KilledBy == "" {
			r.call(life, call)
		}
	}
	if script.Hang && r.result.KilledBy == "" {
		r.await(life, nil)
	}
}

// await returns false if the command is killed before ready is closed.
func (r *run) await(life context.Context, ready <-chan struct{}) bool {
	select {
	case <-ready:
		return true
	case <-life.Done():
		r.result.SetKilled(killReason(life))
	case <-r.timedOut:
		r.result.SetKilled(sandbox.KilledTimeout)
	}
	return false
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
	if command.Network {
		for _, decision := range script.Egress {
			b.audit.Record(command.ID, decision)
		}
		b.audit.EndCommand(command.ID)
	}
	changes := b.files.ApplyCommand(script.Writes, script.Deletes)
	kept := min(len(changes), int(b.spec.Limits.FilesChangedMax))
	r.result.FilesChanged, r.result.FilesChangedTruncated = changes[:kept], kept < len(changes)
	// Last, so that whoever sees the output sees the rest too.
	r.print(script.Stdout, script.Stderr)
	return nil
}

func (r *run) print(stdout, stderr []byte) {
	r.result.StdoutTruncated = r.emit(sandbox.Stdout, stdout, &r.result.Stdout)
	r.result.StderrTruncated = r.emit(sandbox.Stderr, stderr, &r.result.Stderr)
}

func (r *run) emit(stream sandbox.Stream, data []byte, kept *[]byte) (truncated bool) {
	if truncated = int64(len(data)) > r.room; truncated {
		data = data[:r.room]
		r.result.SetKilled(sandbox.KilledOutputLimit)
	}
	if r.room -= int64(len(data)); len(data) > 0 {
		*kept = append(*kept, data...)
		r.publish(sandbox.Event{Stream: stream, Data: data})
	}
	return truncated
}

func (r *run) publish(event sandbox.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	event.Number = int64(len(r.events)) + 1
	r.events = append(r.events, event)
	close(r.changed)
	r.changed = make(chan struct{})
}
