package node

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/calls"
)

// execution is one command, from its place in the queue to its result. Any
// number of callers may follow it, each at its own pace.
type execution struct {
	killSwitch
	argv []string
	// context is that of a cell, and is empty for any other command.
	context string
	runCell func(*execution, sandbox.Command) (sandbox.Result, error)
	// onFinish is called before any follower learns of the end.
	onFinish func(size int64, err error)
	calls    calls.Ledger

	mu sync.Mutex
	// command is nil once claimed.
	command *sandbox.Command
	// room is the output that may still be kept.
	room      int64
	truncated map[sandbox.Stream]bool
	output    transcript
	// changed is closed, and replaced, at each event and at the end.
	changed  chan struct{}
	finished bool
	result   sandbox.Result
	err      error

	followers int
	// abandoned runs while the command has no follower.
	abandoned *time.Timer
}

func newExecution(command sandbox.Command, onFinish func(size int64, err error)) *execution {
	return &execution{
		killSwitch: newKillSwitch(),
		context:    contextOf(command),
		argv:       slices.Clone(command.Argv),
		onFinish:   onFinish,
		command:    &command,
		room:       command.MaximumOutputBytes,
		truncated:  map[sandbox.Stream]bool{},
		changed:    make(chan struct{}),
	}
}

func contextOf(command sandbox.Command) string {
	return cmp.Or(command.Cell, &sandbox.Cell{}).ContextID
}

// claim gives the command to the first who asks, who must then finish it.
func (e *execution) claim() (sandbox.Command, bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.command == nil {
		return sandbox.Command{}, false
	}
	command := *e.command
	e.command = nil
	return command, true
}

// cancel kills a running command, and ends a waiting one without its turn.
func (e *execution) cancel() {
	e.kill(sandbox.KilledCancelled)
	if _, waiting := e.claim(); waiting {
		var result sandbox.Result
		result.SetKilled(sandbox.KilledCancelled)
		e.finish(result, nil)
	}
}

// record keeps output up to the cap, and kills a command that passes it.
func (e *execution) record(stream sandbox.Stream, data []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if int64(len(data)) > e.room {
		data = data[:e.room]
		e.truncated[stream] = true
		e.kill(sandbox.KilledOutputLimit)
	}
	if len(data) > 0 {
		e.room -= int64(len(data))
		e.output.append(stream, data)
		e.announce()
	}
}

// recordDisplay keeps a cell's rich result whole, or not at all.
func (e *execution) recordDisplay(display []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if int64(len(display)) > e.room {
		e.kill(sandbox.KilledOutputLimit)
		return
	}
	e.room -= int64(len(display))
	e.output.appendWhole(sandbox.Event{Stream: sandbox.Displayed, Data: display})
	e.announce()
}

func (e *execution) roomLeft() int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.room
}

func (e *execution) recordCall(call sandbox.BridgeCall) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.output.appendWhole(sandbox.Event{Call: &call})
	e.announce()
}

func (e *execution) announce() {
	close(e.changed)
	e.changed = make(chan struct{})
}

// What a result costs to keep, besides its text.
const (
	executionOverheadBytes = 1024
	entryOverheadBytes     = 160
)

func (e *execution) finish(result sandbox.Result, err error) {
	if e.context != "" && result.Cell == nil && err == nil {
		result.Cell = unrunCell(e.context, result.KilledBy)
	}
	e.onFinish(e.size(result), err)
	e.mu.Lock()
	defer e.mu.Unlock()
	result.StdoutTruncated, result.StderrTruncated = e.truncated[sandbox.Stdout], e.truncated[sandbox.Stderr]
	e.finished, e.result, e.err = true, result, err
	if e.abandoned != nil {
		e.abandoned.Stop()
	}
	e.announce()
}

// size estimates the memory that keeping the execution and its result takes.
func (e *execution) size(result sandbox.Result) int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	size := executionOverheadBytes + e.output.memoryBytes()
	for _, argument := range e.argv {
		size += len(argument)
	}
	for _, change := range result.FilesChanged {
		size += entryOverheadBytes + len(change.Path)
	}
	for _, refusal := range result.EgressRefusals {
		size += entryOverheadBytes + len(refusal.Host)
	}
	if cell := result.Cell; cell != nil && cell.Error != nil {
		size += len(cell.Error.Value) + len(cell.Error.Traceback)
	}
	return int64(size)
}

// attach adds a follower, until it has waited or ctx ends.
func (e *execution) attach(ctx context.Context) sandbox.Attachment {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.followers++
	if e.abandoned != nil {
		e.abandoned.Stop()
	}
	ctx, leave := context.WithCancel(ctx)
	// Apart from Wait, which a slow sink holds up, and which may never be called.
	context.AfterFunc(ctx, e.detach)
	return sandbox.Attachment{Finished: e.finished, Cell: e.context != "", Wait: func(sink sandbox.Sink) (sandbox.Result, error) {
		defer leave()
		return e.follow(ctx, sink)
	}}
}

// follow passes every event to sink, and returns the result.
func (e *execution) follow(ctx context.Context, sink sandbox.Sink) (sandbox.Result, error) {
	var seen bookmark
	for {
		e.mu.Lock()
		output, changed, finished, result, err := e.output, e.changed, e.finished, e.result, e.err
		e.mu.Unlock()
		if sink != nil {
			seen.readOn(output, sink)
		}
		if finished {
			if err != nil {
				return sandbox.Result{}, err
			}
			result.FilesChanged, result.EgressRefusals = slices.Clone(result.FilesChanged), slices.Clone(result.EgressRefusals)
			result.Stdout, result.Stderr = slices.Clone(output.stdout), slices.Clone(output.stderr)
			return result, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return sandbox.Result{}, ctx.Err()
		}
	}
}

func (e *execution) detach() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.followers--; e.followers == 0 && !e.finished {
		e.abandoned = time.AfterFunc(sandbox.ReattachWindow, e.cancel)
	}
}
