package sandboxes

import (
	"context"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// background holds the rules that processes, terminals and cells have in common.
type background struct {
	service *Service
	caller  auth.Principal
	address Address
}

// CheckBackground refuses a sandbox whose policy lets no process outlive its command.
func (s Sandbox) CheckBackground() error {
	if policy := s.Snapshot.Policy; !policy.Process.Background {
		return fault.Forbidden.Errorf(`the policy %q allows no background processes, terminals or cells; use the configuration "interactive", or one whose policy has process.background`, policy.Name)
	}
	return nil
}

// AllowsBackgroundNetwork reports whether a process or a cell may ask for the network.
func (s Sandbox) AllowsBackgroundNetwork() bool {
	access, err := Command{Network: true}.access(s)
	return err == nil && len(access.Approve) == 0
}

// admit finds or starts the sandbox of something that will outlive its call, and applies the policy.
func (b background) admit(ctx context.Context, operation *idempotency.Operation, given Command) (box live, command sandbox.Command, err error) {
	// Before a conversation is given a sandbox that could only refuse.
	if b.address.ConversationID != "" && operation.Target() == "" {
		if next, err := b.service.Locate(ctx, b.caller, b.address); err != nil {
			return box, command, err
		} else if err := next.CheckBackground(); err != nil && (next.ID == "" || b.address.ConfigurationID == "") {
			return box, command, err
		}
	}
	p, err := b.service.aim(ctx, b.caller, operation, b.address, given)
	if err != nil {
		return box, command, err
	}
	if err := p.box.CheckBackground(); err != nil {
		return box, command, err
	}
	if len(p.Access.Approve) > 0 {
		return box, command, fault.Forbidden.Errorf("under the policy %q a person must approve the network, and an approval covers only a command; run this as one",
			p.box.Snapshot.Policy.Name).With("field", "network")
	}
	command, err = p.granted(Approved{})
	return p.box, command, err
}

// look runs a call on the running sandbox, which doesn't count as its use.
func (b background) look(ctx context.Context, call func(live) error) error {
	if err := b.caller.Require(auth.SandboxExecute); err != nil {
		return err
	}
	box, err := b.service.reach(ctx, b.caller, b.address)
	if err != nil {
		return err
	}
	return b.service.learn(ctx, box.Record, call(box))
}

// use is look, for a call that keeps the sandbox from being idle.
func (b background) use(ctx context.Context, call func(live) error) error {
	return b.look(ctx, func(box live) error {
		defer b.service.activity.begin(box.Record)()
		return call(box)
	})
}

func (b background) record(box live, eventType string, details map[string]any) {
	b.service.config.Trail.Record(eventBy(b.caller, box.Record, eventType, details))
}

// checkAlone spares a person the approval of a command that the node would then refuse.
func (p *Prepared) checkAlone(ctx context.Context) error {
	if len(p.Access.Approve) == 0 && !p.command.Bridge || p.box.CheckBackground() != nil {
		return nil
	}
	all, err := p.box.node.Processes(ctx, p.box.handle)
	if err != nil {
		return p.service.learn(ctx, p.box.Record, err)
	}
	i := slices.IndexFunc(all, sandbox.ProcessInfo.Alive)
	if i < 0 {
		return nil
	}
	// A repeat may find its command over, and processes started since.
	attached, detach := context.WithCancel(ctx)
	defer detach()
	if _, err := p.box.node.Attach(attached, p.box.handle, p.command.ID); err == nil {
		return nil
	}
	return fault.Public(sandbox.ErrNotAlone(all[i].ID)).With("process_id", all[i].ID)
}
