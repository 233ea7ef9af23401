package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/client"
)

// agent drives one run. It holds the run's lease, so that its sandbox goes when
// it does, even if it is killed.
type agent struct {
	glovebox *client.Client
	runID    string
	// inputs are the files that each of the run's sandboxes begins with.
	inputs map[string]string
	log    io.Writer

	sandbox *client.Sandbox
	release func()
}

const maxTurns = 50

func (a *agent) run(ctx context.Context, m model) error {
	tools, err := a.glovebox.Tools(ctx, "")
	if err != nil {
		return err
	}
	a.release = func() {}
	defer func() { a.release() }()
	if err := a.claim(ctx); err != nil {
		return err
	}
	var outcome string
	for range maxTurns {
		call, err := m.next(ctx, tools, outcome)
		if call == nil || err != nil {
			return err
		}
		if outcome, err = a.call(ctx, *call); err != nil {
			return err
		}
		fmt.Fprintf(a.log, "%s: %s\n", call.Name, outcome)
	}
	return fmt.Errorf("the model is not done after %d turns", maxTurns)
}

// claim takes the lease, keeps renewing it, and starts a sandbox under it.
func (a *agent) claim(ctx context.Context) error {
	lease, err := a.glovebox.ClaimLease(ctx, a.runID, client.LeaseSpec{})
	if err != nil {
		return err
	}
	holding, letGo := context.WithCancel(ctx)
	a.release = func() {
		letGo()
		releasing, cancel := context.WithTimeout(context.WithoutCancel(ctx), lease.TTL)
		defer cancel()
		_ = a.glovebox.ReleaseLease(releasing, lease) // Otherwise it lapses.
	}
	go func() {
		for ticks := time.Tick(lease.TTL / 3); holding.Err() == nil; <-ticks {
			_, _ = a.glovebox.RenewLease(holding, lease) // If the lease is lost, so is the sandbox, and the next call says so.
		}
	}()
	info, err := a.glovebox.CreateSandbox(ctx, client.SandboxSpec{RunID: lease.RunID, LeaseEpoch: lease.Epoch})
	if err != nil {
		return err
	}
	a.sandbox = a.glovebox.Sandbox(info.ID)
	for name, content := range a.inputs {
		if _, err := a.sandbox.WriteFile(ctx, name, strings.NewReader(content), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// call returns what the model is to be told: a result, or a refusal that it can learn from.
func (a *agent) call(ctx context.Context, call client.ToolCall) (string, error) {
	call.InlineBytes = 32 << 10
	result, err := a.sandbox.CallTool(ctx, call)
	if pending, ok := errors.AsType[*client.ApprovalPendingError](err); ok {
		return a.resume(ctx, call, pending.ApprovalID)
	}
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Status < 500 && !errors.Is(err, client.ErrSandboxGone) {
		return refusal.Message, nil
	}
	return string(result), err
}

// resume waits for a person, with no sandbox, and repeats the call in a new one.
func (a *agent) resume(ctx context.Context, call client.ToolCall, approvalID string) (string, error) {
	a.release()
	fmt.Fprintln(a.log, "waiting for: glovebox approval approve", approvalID)
	if _, err := a.glovebox.AwaitApproval(ctx, approvalID); err != nil {
		return "", err
	}
	if err := a.claim(ctx); err != nil {
		return "", err
	}
	var arguments map[string]any
	err := json.Unmarshal(call.Arguments, &arguments)
	if err == nil {
		arguments["approval_id"] = approvalID
		call.Arguments, err = json.Marshal(arguments)
	}
	if err != nil {
		return "", err
	}
	outcome, err := a.call(ctx, call)
	return "(The workspace was reset to its inputs while this call waited.) " + outcome, err
}
