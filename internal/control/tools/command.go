package tools

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/internal/control/approvals"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
)

// command is the action behind the tool run_command, and behind a caller's own commands.
type command struct {
	sandboxes.Command
	approvalID string

	prepared *sandboxes.Prepared
	approved sandboxes.Approved
	// journal is set for a command with a bridge.
	journal journal
}

// Start is [Pipeline.Call] for a command whose caller follows it as it runs.
func (p *Pipeline) Start(ctx context.Context, request Request, given sandboxes.Command, approvalID string) (*Running, error) {
	if err := request.Caller.Require(auth.SandboxExecute); err != nil {
		return nil, err
	}
	c, action := &call{Request: request, Pipeline: p}, &command{Command: given, approvalID: approvalID}
	if err := c.admit(ctx, action); err != nil {
		return nil, err
	}
	return action.start(ctx, c)
}

func (a *command) validate(c *call) error {
	a.Bridge = c.Bridge != nil
	return cmp.Or(c.config.Sandboxes.Check(a.Command), c.Bridge.validate())
}

// permit applies the policy, and gets the approval that it asks for.
func (a *command) permit(ctx context.Context, c *call) (err error) {
	if a.prepared, err = c.config.Sandboxes.Prepare(ctx, c.Caller, c.Operation, c.Address, a.Command); err != nil {
		return c.explainGone(ctx, c.Operation.ID(), err)
	}
	if c.box = a.prepared.Sandbox(); a.Bridge {
		if a.journal, err = a.findJournal(ctx, c); err != nil {
			return err
		}
		// That approval is for one of the script's calls, which will find it.
		if slices.Contains(a.journal.approvalIDs, a.approvalID) {
			a.journal.resumedWith, a.approvalID = a.approvalID, ""
		}
	}
	if len(a.prepared.Access.Approve) == 0 && a.approvalID == "" {
		return nil
	}
	approval, err := c.approve(ctx, a.approvalID, a.forApproval(c))
	a.approved = sandboxes.Approved{ApprovalID: approval.ID, Destinations: approval.Destinations}
	return err
}

// maxShownStdinBytes caps the input that is shown to the person who decides.
const maxShownStdinBytes = 8 << 10

func (a *command) forApproval(c *call) approvals.Call {
	shown := map[string]any{"command": a.prepared.Argv(), "working_directory": cmp.Or(a.WorkingDirectory, ".")}
	if len(a.Stdin) > maxShownStdinBytes || !utf8.Valid(a.Stdin) {
		shown["stdin_bytes"] = len(a.Stdin)
	} else if len(a.Stdin) > 0 {
		shown["stdin"] = string(a.Stdin)
	}
	// The values are the caller's own, and may be secret.
	if len(a.Environment) > 0 {
		shown["env"] = slices.Sorted(maps.Keys(a.Environment))
	}
	if a.Bridge {
		shown["bridge"] = true
	}
	wanted := c.forApproval(RunCommand, encode(shown), a.digest(), a.TimeoutSeconds, a.Network, a.PackageInstall, c.Bridge)
	wanted.Reasons, wanted.Destinations = a.prepared.Access.Approve, a.prepared.Access.Destinations
	return wanted
}

// digest stands for all that the command's process is given.
func (a *command) digest() string {
	return digestOf(a.prepared.Argv(), cmp.Or(a.WorkingDirectory, "."), a.Environment, fmt.Sprintf("%x", sha256.Sum256(a.Stdin)))
}

func (a *command) start(ctx context.Context, c *call) (*Running, error) {
	if a.Bridge {
		if err := a.journal.open(ctx, c); err != nil {
			return nil, err
		}
	}
	execution, err := a.prepared.Start(ctx, a.approved)
	if err != nil {
		return nil, err
	}
	return &Running{Execution: execution, call: c}, nil
}

func (a *command) execute(ctx context.Context, c *call) (any, error) {
	running, err := a.start(ctx, c)
	if err != nil {
		return nil, err
	}
	defer running.Close()
	return running.Wait(ctx, nil)
}
