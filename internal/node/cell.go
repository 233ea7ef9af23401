package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/interpreter"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Caps on what a cell says, besides that on its output.
const (
	maxDisplays = 1000
	// errorBytes is the room that a message has beyond the output's, so that an error gets through.
	errorBytes = 1 << 20
)

// runningCell follows one cell through its interpreter's messages.
type runningCell struct {
	*execution
	id string
	// began and ended are closed by the messages of those names, and broken by a malformed one.
	began, ended, broken chan struct{}

	mu       sync.Mutex
	displays int
	failure  *sandbox.CellError
}

// messageLimit may be asked of no cell.
func (c *runningCell) messageLimit() int64 {
	if c == nil {
		return 0
	}
	return c.roomLeft() + errorBytes
}

// print reports whether the output is the cell's.
func (c *runningCell) print(stream sandbox.Stream, data []byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if closed(c.ended) {
		return false
	}
	c.record(stream, data)
	return true
}

func (c *runningCell) hear(message interpreter.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case closed(c.ended) || closed(c.broken):
	case message.Type == interpreter.Malformed:
		close(c.broken)
	case message.Type == interpreter.TooLarge:
		c.kill(sandbox.KilledOutputLimit)
	case message.CellID != c.id:
	case message.Type == interpreter.Began && !closed(c.began):
		close(c.began)
	case message.Type == interpreter.Display:
		if c.displays++; c.displays > maxDisplays {
			c.kill(sandbox.KilledOutputLimit)
		} else {
			c.recordDisplay(message.Display)
		}
	case message.Type == interpreter.Ended:
		c.failure = message.Error
		close(c.ended)
	}
}

// seal stops listening, and returns the cell's own error, if it had ended.
func (c *runningCell) seal() (_ *sandbox.CellError, ended bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if ended = closed(c.ended); !ended {
		close(c.ended)
	}
	return c.failure, ended
}

// admitCell refuses, before it is queued, a cell that could not run now.
func (s *instance) admitCell(cell sandbox.Cell) (*cellContext, error) {
	c, _, err := s.contexts.find(sandbox.CellContext{ID: cell.ContextID, Proxied: cell.Proxied}, cell.ContextID == sandbox.DefaultContext)
	if err == nil && !c.hasInterpreter() {
		err = s.processes.checkRoom()
	}
	return c, err
}

// runCell runs a cell whose turn has come.
func (s *instance) runCell(c *cellContext, e *execution, command sandbox.Command) (sandbox.Result, error) {
	result, err := s.superviseCell(c, e, command)
	if ended := s.ending(); ended != nil && err != nil && !errors.Is(err, sandbox.ErrEscapeSuspected) {
		return ended.outcome()
	} else if err != nil {
		return sandbox.Result{}, sandbox.AsError("running the cell", err)
	}
	return result, nil
}

func (s *instance) superviseCell(c *cellContext, e *execution, command sandbox.Command) (result sandbox.Result, err error) {
	if err := s.awaitStart(s.life); err != nil {
		return result, err
	}
	if result.Timeout, err = command.EffectiveTimeout(s.spec.Limits, time.Now()); err != nil {
		return result, err
	}
	in, err := s.interpreterOf(c)
	if err != nil {
		return result, err
	}
	var network *grant
	if command.Network {
		if !in.proxied {
			return result, sandbox.ErrRejected.Errorf("the context %s has no way to the network; run this as a command", c.spec.ID)
		}
		if network, err = s.newGrant(command); err != nil {
			return result, err
		}
		defer func() {
			result.EgressRefusals = network.refusalsSoFar()
			s.audit.EndCommand(command.ID)
		}()
	}
	if reason := e.killReason(); reason != "" {
		result.SetKilled(reason)
		return result, nil
	}
	in.setNetwork(network)

	cell := &runningCell{execution: e, id: command.ID, began: make(chan struct{}), ended: make(chan struct{}), broken: make(chan struct{})}
	result.Cell = &sandbox.CellOutcome{ContextID: c.spec.ID, ExecutionCount: in.cells.Add(1), Fresh: c.stateLost.Swap(false)}
	in.cell.Store(cell)
	defer in.cell.Store(nil)
	began := time.Now()
	s.awaitCell(in, cell, interpreter.Request(command.ID, result.Cell.ExecutionCount, command.Cell.Code, command.Environment), result.Timeout)
	result.Duration = time.Since(began)

	failure, ended := cell.seal()
	result.Cell.Error, result.Cell.Lost = failure, !ended || in.killReason() != ""
	if result.Cell.Lost {
		<-in.over
		if in.err != nil {
			return result, in.err
		}
	}
	s.concludeCell(&result, e.killReason(), in, closed(cell.broken))
	return result, nil
}

// awaitCell returns once the cell has ended, or its interpreter is dead or condemned.
func (s *instance) awaitCell(in *liveInterpreter, cell *runningCell, request []byte, timeout time.Duration) {
	talking, hangUp := context.WithCancel(s.life)
	defer hangUp()
	// If a write or a signal fails, the cell doesn't end, and its interpreter is killed.
	go func() { _, _ = in.controls.Write(talking, sandbox.ProcessInput{Data: request}) }()
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	killed := cell.killed
	var interruptible <-chan struct{}
	for {
		select {
		case <-cell.ended:
			return
		case <-in.over:
			return
		case <-cell.broken:
			in.kill(sandbox.KilledCancelled)
			return
		case <-killed:
			killed, interruptible = nil, cell.began
			timer.Reset(sandbox.InterruptPatience)
		case <-interruptible:
			interruptible = nil
			timer.Reset(sandbox.InterruptPatience)
			go in.keepInterrupting(talking)
		case <-timer.C:
			if killed == nil {
				in.kill(cell.killReason())
				return
			}
			cell.kill(sandbox.KilledTimeout)
		}
	}
}

// concludeCell sets how a cell has ended, and an error that says so to whoever reads only that.
func (s *instance) concludeCell(result *sandbox.Result, reason sandbox.KillReason, in *liveInterpreter, broken bool) {
	outcome, state := result.Cell, "the state is kept"
	var end sandbox.ProcessEnd
	if outcome.Lost {
		end, state = *in.describe().End, "its variables are lost, and the next cell gets a new interpreter"
	}
	if s.gone() != nil {
		state = "create a new sandbox"
	}
	var name, what string
	switch reason = cmp.Or(reason, end.KilledBy); {
	case broken:
		result.SetExited(1)
		name, what = "InterpreterDied", "the cell wrote to its interpreter's private channel"
	case reason != "":
		result.SetKilled(reason)
		name, what = describeKill(reason, result.Timeout)
	case outcome.Lost:
		result.SetExited(*end.ExitCode)
		name, what = "InterpreterDied", fmt.Sprintf("the interpreter ended during the cell, with the exit code %d", *end.ExitCode)
	case outcome.Error != nil:
		result.SetExited(1)
		return
	default:
		result.SetExited(0)
		return
	}
	// The traceback of an interrupt shows where the cell was.
	where := cmp.Or(outcome.Error, &sandbox.CellError{}).Traceback
	outcome.Error = &sandbox.CellError{Name: name, Value: what + "; " + state}
	outcome.Error.Traceback = cmp.Or(where, name+": "+outcome.Error.Value+"\n")
}

// unrunCell is the outcome of a cell that was killed before its turn.
func unrunCell(contextID string, reason sandbox.KillReason) *sandbox.CellOutcome {
	name, what := describeKill(reason, 0)
	what += ", before it began"
	return &sandbox.CellOutcome{ContextID: contextID, Error: &sandbox.CellError{Name: name, Value: what, Traceback: name + ": " + what + "\n"}}
}

func describeKill(reason sandbox.KillReason, timeout time.Duration) (name, what string) {
	switch reason {
	case sandbox.KilledTimeout:
		name, what = "TimeoutError", fmt.Sprintf("the cell ran past its timeout of %s", timeout.Round(time.Millisecond))
	case sandbox.KilledMemory:
		name, what = "MemoryError", "the sandbox ran out of memory"
	case sandbox.KilledPIDs:
		name, what = "ProcessLimitError", "the sandbox ran out of processes and threads"
	case sandbox.KilledDisk:
		name, what = "DiskLimitError", "the sandbox ran out of disk"
	case sandbox.KilledOutputLimit:
		name, what = "OutputLimitError", "the cell's output or results passed their limit"
	case sandbox.KilledCancelled:
		name, what = "KeyboardInterrupt", "the cell was cancelled"
	default:
		name, what = "SandboxEnded", "the sandbox has ended"
	}
	return name, fmt.Sprintf("%s (%s)", what, reason)
}
