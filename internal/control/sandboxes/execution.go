package sandboxes

import (
	"context"
	"encoding/json/v2"
	"errors"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/budget"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Execution is a caller's hold on a command that a node has accepted. The node
// keeps the command and its output, so any replica can give out a hold on it.
// Call [Execution.Close] when done.
type Execution struct {
	CommandID string
	Sandbox   Sandbox

	service    *Service
	box        live
	ctx        context.Context
	attachment sandbox.Attachment
	output     *budget.Claim
	closers    []func()
}

// Result is what became of a command.
type Result struct {
	sandbox.Result
	// Reset says what has been lost since the last result, if anything.
	Reset string
	// Displays are a cell's rich results, in order.
	Displays []sandbox.Display
}

// Attach returns a hold on a command that is waiting, running or lately finished.
// Ending ctx only lets go of it.
func (s *Service) Attach(ctx context.Context, caller auth.Principal, address Address, commandID string) (*Execution, error) {
	if err := caller.Require(auth.SandboxExecute); err != nil {
		return nil, err
	}
	box, err := s.reach(ctx, caller, address)
	if err != nil {
		return nil, err
	}
	holding, release := s.outlasting(ctx)
	stop := context.AfterFunc(ctx, release)
	e := s.newExecution(holding, func() { stop(); release() }, box, commandID)
	if e.attachment, err = box.node.Attach(holding, box.handle, commandID); err != nil {
		defer e.Close()
		return nil, e.explain(err)
	}
	return e, nil
}

// Cancel kills a command, and returns a hold through which to get its result.
func (s *Service) Cancel(ctx context.Context, caller auth.Principal, address Address, commandID string) (*Execution, error) {
	e, err := s.Attach(ctx, caller, address, commandID)
	if err != nil || e.Finished() {
		return e, err
	}
	s.config.Trail.Note(e.event(eventBy(caller, e.box.Record, "cancelled", map[string]any{})))
	// The result still comes if the command has just ended, or its sandbox has.
	if err := e.box.node.Cancel(ctx, e.box.handle, commandID); errors.Is(err, sandbox.ErrUnavailable) {
		defer e.Close()
		return nil, e.explain(err)
	}
	return e, nil
}

func (s *Service) newExecution(ctx context.Context, release func(), box live, commandID string) *Execution {
	output := s.output.Claim(box.Tenant)
	return &Execution{
		CommandID: commandID, Sandbox: box.Sandbox, service: s, box: box, ctx: ctx, output: output,
		closers: []func(){release, output.Release, s.activity.begin(box.Record)},
	}
}

// Finished reports whether the command had ended when this hold was taken.
func (e *Execution) Finished() bool { return e.attachment.Finished }

// IsCell reports whether the command is a cell.
func (e *Execution) IsCell() bool { return e.attachment.Cell }

// event completes an event whose type is only a verb.
func (e *Execution) event(event store.Event) store.Event {
	subject := "command"
	if e.IsCell() {
		subject = "cell"
	}
	delete(event.Details, "command_id")
	event.Type, event.Details[subject+"_id"] = subject+"."+event.Type, e.CommandID
	return event
}

// Close lets go of the command. It may be called again.
func (e *Execution) Close() {
	for _, closer := range e.closers {
		closer()
	}
}

// Wait passes the command's events to sink, which may be nil, and returns its
// result. Call it at most once.
func (e *Execution) Wait(sink sandbox.Sink) (Result, error) {
	var last int64
	var overloaded bool
	var displays []sandbox.Display
	unseen := func(event sandbox.Event) {
		if event.Number <= last || overloaded {
			return
		}
		last = event.Number
		if overloaded = !e.output.Take(int64(len(event.Data))); overloaded {
			e.Close()
			return
		}
		var display sandbox.Display
		if event.Stream == sandbox.Displayed && json.Unmarshal(event.Data, &display) == nil {
			displays = append(displays, display)
		}
		if sink != nil {
			sink(event)
		}
	}
	result, err := e.attachment.Wait(unseen)
	for errors.Is(err, sandbox.ErrNoAnswer) {
		if err = e.reattach(); err != nil {
			break
		}
		result, err = e.attachment.Wait(unseen)
	}
	if overloaded {
		return Result{}, e.leftOpen(fault.Unavailable.Errorf("this replica holds too much output; attach to the command again within %s", sandbox.ReattachWindow))
	} else if err != nil {
		err = e.explain(err)
		if e.ctx.Err() == nil && !errors.Is(err, fault.Code(sandbox.ErrUnavailable)) {
			e.recordEnd(map[string]any{"error": err.Error()})
		}
		return Result{}, err
	}
	concluded := e.conclude(result)
	concluded.Displays = displays
	return concluded, nil
}

// retryInterval is the pause between attempts to reach a running command's node.
const retryInterval = 200 * time.Millisecond

// reattach tries to get back to the node for as long as that waits for its callers.
func (e *Execution) reattach() (err error) {
	for deadline := time.Now().Add(sandbox.ReattachWindow); ; {
		var again sandbox.Attachment
		if again, err = e.box.node.Attach(e.ctx, e.box.handle, e.CommandID); err == nil {
			e.attachment = again
		}
		if !errors.Is(err, sandbox.ErrUnavailable) || time.Now().After(deadline) {
			return err
		}
		select {
		case <-time.After(retryInterval):
		case <-e.ctx.Done():
			return e.ctx.Err()
		}
		if e.box.node, err = e.service.config.Nodes.Client(e.box.NodeID); err != nil {
			return err
		}
	}
}

// explain puts an error of the node's in the caller's terms.
func (e *Execution) explain(err error) error {
	switch {
	case e.service.life.Err() != nil:
		return e.leftOpen(fault.Unavailable.Errorf("this replica is shutting down; attach to the command through another within %s", sandbox.ReattachWindow))
	case errors.Is(err, sandbox.ErrUnavailable):
		return e.leftOpen(fault.Code(sandbox.ErrUnavailable).Errorf("%v", err))
	}
	return e.service.learn(e.ctx, e.box.Record, err)
}

// leftOpen names the command in an error after which it may still be running.
func (e *Execution) leftOpen(err *fault.Error) error {
	return err.With("sandbox_id", e.Sandbox.ID).With("command_id", e.CommandID)
}
