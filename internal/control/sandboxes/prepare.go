package sandboxes

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Prepared is a command that has its sandbox and its policy's answer.
type Prepared struct {
	Access Access

	service    *Service
	caller     auth.Principal
	repeatable bool
	box        live
	command    sandbox.Command
}

// Prepare finds or starts a command's sandbox, and applies its policy.
func (s *Service) Prepare(ctx context.Context, caller auth.Principal, operation *idempotency.Operation, address Address, command Command) (*Prepared, error) {
	if err := cmp.Or(caller.Require(auth.SandboxExecute), s.Check(command)); err != nil {
		return nil, err
	}
	p, err := s.aim(ctx, caller, operation, address, command)
	if err != nil {
		return nil, err
	}
	return p, p.checkAlone(ctx)
}

// aim is [Service.Prepare] for a command that has been checked.
func (s *Service) aim(ctx context.Context, caller auth.Principal, operation *idempotency.Operation, address Address, command Command) (_ *Prepared, err error) {
	p := &Prepared{service: s, caller: caller, repeatable: operation.Repeatable()}
	if p.box, err = s.targetOf(ctx, caller, operation, address); err != nil {
		return nil, err
	}
	if p.Access, err = command.access(p.box.Sandbox); err != nil {
		return nil, err
	}
	if p.command, err = command.forNode(ctx, operation.ID(), p.box); err != nil {
		return nil, err
	}
	// A command id runs once on each sandbox, so the sandbox must be settled first.
	if operation.Target() == "" {
		if err := operation.Aim(ctx, p.box.ID); err != nil {
			return nil, err
		}
		if operation.Target() != p.box.ID {
			return s.aim(ctx, caller, operation, address, command)
		}
	}
	return p, nil
}

func (s *Service) targetOf(ctx context.Context, caller auth.Principal, operation *idempotency.Operation, address Address) (live, error) {
	if id := operation.Target(); id != "" {
		return s.reach(ctx, caller, Address{SandboxID: id})
	}
	return s.open(ctx, caller, address)
}

// Sandbox returns where the command would run.
func (p *Prepared) Sandbox() Sandbox { return p.box.Sandbox }

// Argv returns what would run.
func (p *Prepared) Argv() []string { return p.command.Argv }

// Digest returns the SHA-256 of a workspace's file, without showing the caller any of it.
func (p *Prepared) Digest(ctx context.Context, path string, maxBytes int64) (string, error) {
	transfer, err := p.box.node.Workspace(p.box.handle).Read(ctx, path, io.Discard, maxBytes)
	return transfer.SHA256, err
}

// Approved is a person's yes.
type Approved struct {
	ApprovalID   string
	Destinations []string
}

// Start starts the command. If it needs an approval, it gets only the destinations
// of the one given. If ctx ends before the command does, that is killed, unless
// the operation is repeatable: then it runs on, for the repeat to find.
func (p *Prepared) Start(ctx context.Context, approved Approved) (*Execution, error) {
	command, err := p.granted(approved)
	if err != nil {
		return nil, err
	}
	details := audited(command)
	if approved.ApprovalID != "" {
		details["approval_id"] = approved.ApprovalID
	}
	return p.service.launch(ctx, p.caller, p.repeatable, p.box, command, details)
}

// granted returns the command with no more of the network than it may have.
func (p *Prepared) granted(approved Approved) (sandbox.Command, error) {
	command, granted := p.command, p.Access.Destinations
	if command.Approved = len(p.Access.Approve) > 0; command.Approved {
		granted = slices.DeleteFunc(slices.Clone(granted), func(d string) bool { return !slices.Contains(approved.Destinations, d) })
	}
	if command.Network && (command.Approved || len(p.box.Snapshot.HeldPackages) > 0) {
		// To the node, no destinations would mean them all.
		if command.Destinations = p.box.Snapshot.Narrow(granted); len(command.Destinations) == 0 {
			return command, fault.ApprovalInvalid.Errorf("no approval covers a destination that this sandbox has; call again without approval_id")
		}
	}
	return command, nil
}

// launch gives a command or a cell to its node, and audits that with the details.
func (s *Service) launch(ctx context.Context, caller auth.Principal, repeatable bool, box live, command sandbox.Command, details map[string]any) (_ *Execution, err error) {
	if err := ctx.Err(); err != nil && !repeatable {
		return nil, err
	}
	holding, release := s.outlasting(ctx)
	e := s.newExecution(holding, release, box, command.ID)
	if e.attachment, err = box.node.Start(holding, box.handle, command); err != nil {
		defer e.Close()
		return nil, e.explain(err)
	}
	started := e.event(eventBy(caller, box.Record, "started", details))
	started.Once = "started/" + e.CommandID
	s.config.Trail.Note(started)
	if !repeatable {
		stop := context.AfterFunc(ctx, func() {
			if s.life.Err() == nil {
				_ = box.node.Cancel(holding, box.handle, e.CommandID) // A node that can't be told kills it once nobody is attached.
			}
		})
		e.closers = append(e.closers, func() { stop() })
	}
	return e, nil
}
