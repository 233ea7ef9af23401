package node

import (
	"context"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/telemetry"
)

// Execute implements [sandbox.Environment].
func (n *Node) Execute(ctx context.Context, handle sandbox.Handle, command sandbox.Command, sink sandbox.Sink) (sandbox.Result, error) {
	return sandbox.Execute(ctx, n, handle, command, sink)
}

// Start implements [sandbox.Commands].
func (n *Node) Start(ctx context.Context, handle sandbox.Handle, command sandbox.Command) (sandbox.Attachment, error) {
	s, err := n.findLive(handle)
	if err != nil {
		return sandbox.Attachment{}, err
	}
	if err := command.Validate(); err != nil {
		return sandbox.Attachment{}, err
	}
	if err := s.spec.CheckEgress(command); err != nil {
		return sandbox.Attachment{}, err
	}
	s.log.DebugContext(ctx, "command", "command", command.ID)
	telemetry.Note(ctx, "sandbox_id", handle.EnvironmentID)
	telemetry.Note(ctx, "command_id", command.ID)
	return s.commands.submit(ctx, command, func() (added terms, err error) {
		if command.Exclusive() {
			added.release, err = s.processes.exclude()
		} else if command.Cell != nil {
			var c *cellContext
			c, err = s.admitCell(*command.Cell)
			added.runCell = func(e *execution, command sandbox.Command) (sandbox.Result, error) {
				return s.counted(s.runCell(c, e, command))
			}
		}
		return added, err
	})
}

// Attach implements [sandbox.Commands].
func (n *Node) Attach(ctx context.Context, handle sandbox.Handle, commandID string) (sandbox.Attachment, error) {
	e, err := n.findCommand(handle, commandID)
	if err != nil {
		return sandbox.Attachment{}, err
	}
	return e.attach(ctx), nil
}

// Cancel implements [sandbox.Commands].
func (n *Node) Cancel(_ context.Context, handle sandbox.Handle, commandID string) error {
	s, err := n.findLive(handle)
	if err != nil {
		return err
	}
	return s.commands.cancel(commandID)
}

func (n *Node) findCommand(handle sandbox.Handle, commandID string) (*execution, error) {
	s, err := n.findLive(handle)
	if err != nil {
		return nil, err
	}
	e, _, err := s.commands.find(commandID)
	return e, err
}
