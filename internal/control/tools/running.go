package tools

import (
	"context"
	"errors"
	"time"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Running is a caller's hold on a command or a cell. Close it when done.
type Running struct {
	*sandboxes.Execution
	call *call
}

// A Kind tells commands from cells, which share their ids on a node.
type Kind string

// The kinds.
const (
	KindCommand Kind = "command"
	KindCell    Kind = "cell"
)

// Attach returns a hold on one that is waiting, running or lately finished.
func (p *Pipeline) Attach(ctx context.Context, request Request, kind Kind, id string) (*Running, error) {
	return p.hold(ctx, request, kind, id, p.config.Sandboxes.Attach)
}

// Cancel kills a command or interrupts a cell, and returns a hold through which to get its result.
func (p *Pipeline) Cancel(ctx context.Context, request Request, kind Kind, id string) (*Running, error) {
	// One of the other kind must be left running.
	found, err := p.Attach(ctx, request, kind, id)
	if err != nil || found.Finished() {
		return found, err
	}
	defer found.Close()
	return p.hold(ctx, request, kind, id, p.config.Sandboxes.Cancel)
}

func (p *Pipeline) hold(ctx context.Context, request Request, kind Kind, id string,
	take func(context.Context, auth.Principal, sandboxes.Address, string) (*sandboxes.Execution, error),
) (*Running, error) {
	if err := checkInlineBytes(request.InlineBytes); err != nil {
		return nil, err
	}
	execution, err := take(ctx, request.Caller, request.Address, id)
	switch {
	case err == nil && execution.IsCell() != (kind == KindCell):
		execution.Close()
		return nil, fault.NotFound.Errorf("the sandbox has no %s %.140q; a cell is under /cells, and a command under /commands", kind, id)
	case err == nil:
		return &Running{Execution: execution, call: &call{Request: request, Pipeline: p, box: execution.Sandbox}}, nil
	case kind == KindCommand:
		return nil, p.explainGone(ctx, id, err)
	case errors.Is(err, sandbox.ErrNotFound):
		return nil, fault.NotFound.Errorf("the sandbox has no cell %.140q; check the id, and ask within 10 minutes of its end", id)
	}
	return nil, err
}

// A Follower is told what a command does, perhaps from several goroutines at once.
type Follower interface {
	Output(sandbox.Event)
	// Call asks for the answer to a call of a tool that the caller declared.
	Call(RelayedCall)
	// Waiting says that a call waits for a person.
	Waiting(WaitingCall)
}

// concludeTimeout bounds the work between a command's end and its result.
const concludeTimeout = time.Minute

// Wait serves the command's bridge until it ends, and returns its result, with a
// [*Pending] if it was suspended. The follower may be nil. Call it at most once.
func (r *Running) Wait(ctx context.Context, follower Follower) (Finished, error) {
	// The hold decides how long this lasts: a repeatable command outlives its request.
	ctx = context.WithoutCancel(ctx)
	if follower == nil {
		follower = nobody{}
	}
	serving, stopServing := context.WithCancel(ctx)
	bridge := &bridgeServer{Running: r, follower: follower}
	result, err := r.Execution.Wait(func(event sandbox.Event) {
		if event.Call != nil {
			bridge.accept(serving, *event.Call)
		} else {
			follower.Output(event)
		}
	})
	stopServing()
	if bridge.calls.Wait(); err != nil {
		return Finished{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, concludeTimeout)
	defer cancel()
	streams := r.streams(ctx, result.Result)
	// The whole streams need not be copied, only to be replaced.
	result.Stdout, result.Stderr = nil, nil
	finished := Finished{CommandResult: NewCommandResult(r.CommandID, result.Result), SandboxID: r.Sandbox.ID, State: "finished", Labelled: Labelled{artifact.Untrusted}}
	finished.Streams, finished.Reset = streams, result.Reset
	return finished, bridge.conclude(ctx, finished)
}

type nobody struct{}

func (nobody) Output(sandbox.Event) {}
func (nobody) Call(RelayedCall)     {}
func (nobody) Waiting(WaitingCall)  {}
