package tools

import (
	"context"
	"time"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Running is a caller's hold on a command. Close it when done.
type Running struct {
	*sandboxes.Execution
	call *call
}

// Attach returns a hold on a command that is waiting, running or lately finished.
func (p *Pipeline) Attach(ctx context.Context, request Request, commandID string) (*Running, error) {
	return p.hold(ctx, request, commandID, p.config.Sandboxes.Attach)
}

// Cancel kills a command, and returns a hold through which to get its result.
func (p *Pipeline) Cancel(ctx context.Context, request Request, commandID string) (*Running, error) {
	return p.hold(ctx, request, commandID, p.config.Sandboxes.Cancel)
}

func (p *Pipeline) hold(ctx context.Context, request Request, commandID string,
	take func(context.Context, auth.Principal, sandboxes.Address, string) (*sandboxes.Execution, error),
) (*Running, error) {
	if err := checkInlineBytes(request.InlineBytes); err != nil {
		return nil, err
	}
	execution, err := take(ctx, request.Caller, request.Address, commandID)
	if err != nil {
		return nil, p.explainGone(ctx, commandID, err)
	}
	return &Running{Execution: execution, call: &call{Request: request, Pipeline: p, box: execution.Sandbox}}, nil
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
	stdout, stderr := r.excerpt(ctx, sandbox.Stdout, &result.Stdout), r.excerpt(ctx, sandbox.Stderr, &result.Stderr)
	finished := Finished{CommandResult: NewCommandResult(r.CommandID, result.Result), SandboxID: r.Sandbox.ID, State: "finished", Labelled: Labelled{artifact.Untrusted}}
	finished.StdoutArtifact, finished.StdoutTruncated = stdout.whole, stdout.cut || result.StdoutTruncated
	finished.StderrArtifact, finished.StderrTruncated = stderr.whole, stderr.cut || result.StderrTruncated
	finished.Reset = result.Reset
	return finished, bridge.conclude(ctx, finished)
}

type nobody struct{}

func (nobody) Output(sandbox.Event) {}
func (nobody) Call(RelayedCall)     {}
func (nobody) Waiting(WaitingCall)  {}
