package sandboxes

import (
	"cmp"
	"context"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Cells is a caller's way to one sandbox's Python interpreters. Each call checks the
// caller and the sandbox anew. A cell that has begun is reached as a command is,
// by [Service.Attach] and [Service.Cancel].
type Cells struct{ background }

// Cells returns those at an address. A cell or a new context gives a conversation a sandbox.
func (s *Service) Cells(caller auth.Principal, address Address) Cells {
	return Cells{background{service: s, caller: caller, address: address}}
}

// Cell is a caller's Python source.
type Cell struct {
	// ContextID defaults to [sandbox.DefaultContext].
	ContextID string
	Code      string
	// TimeoutSeconds, if set, can only lower the class's.
	TimeoutSeconds *int64
	// Environment lasts for the cell.
	Environment map[string]string
	Network     bool
}

// asCommand returns all that the rules for commands apply to.
func (c Cell) asCommand() Command {
	return Command{Python: new(""), TimeoutSeconds: c.TimeoutSeconds, Environment: c.Environment, Network: c.Network}
}

// CheckCell refuses what no sandbox would run, before one is started for it.
func (s *Service) CheckCell(c Cell) error {
	return cmp.Or(
		invalid("code", sandbox.Cell{ContextID: sandbox.DefaultContext, Code: c.Code}.Validate()),
		invalid("context_id", fault.CheckName("the id", cmp.Or(c.ContextID, sandbox.DefaultContext))),
		s.Check(c.asCommand()),
	)
}

// Run starts a cell, named after the operation. If ctx ends before the cell does,
// that is interrupted, unless the operation is repeatable.
func (c Cells) Run(ctx context.Context, operation *idempotency.Operation, cell Cell) (*Execution, error) {
	if err := cmp.Or(c.caller.Require(auth.SandboxExecute), c.service.CheckCell(cell)); err != nil {
		return nil, err
	}
	box, command, err := c.admit(ctx, operation, cell.asCommand())
	if err != nil {
		return nil, err
	}
	command.Argv = nil
	command.Cell = &sandbox.Cell{ContextID: cmp.Or(cell.ContextID, sandbox.DefaultContext), Code: cell.Code, Proxied: box.AllowsBackgroundNetwork()}
	details := audited(command)
	for _, name := range []string{"working_directory", "stdin_bytes", "argv", "argv_truncated"} {
		delete(details, name)
	}
	code, truncated := within([]string{cell.Code})
	details["context_id"], details["code"], details["code_truncated"] = command.Cell.ContextID, code[0], truncated
	return c.service.launch(ctx, c.caller, operation.Repeatable(), box, command, details)
}

// CreateContext starts an interpreter in a directory, which is relative to the
// workspace or absolute. Its id defaults to the operation's. A known id describes that context.
func (c Cells) CreateContext(ctx context.Context, operation *idempotency.Operation, id, directory string) (sandbox.ContextInfo, error) {
	id = cmp.Or(id, operation.ID())
	if err := cmp.Or(
		c.caller.Require(auth.SandboxExecute), invalid("context_id", fault.CheckName("the id", id)), invalid("working_directory", sandbox.ValidateProcessDirectory(directory)),
	); err != nil {
		return sandbox.ContextInfo{}, err
	}
	box, _, err := c.admit(ctx, operation, Cell{}.asCommand())
	if err != nil {
		return sandbox.ContextInfo{}, err
	}
	defer c.service.activity.begin(box.Record)()
	starting, cancel := c.service.outlasting(ctx)
	defer cancel()
	info, err := box.node.CreateContext(starting, box.handle, sandbox.CellContext{ID: id, WorkingDirectory: directory, Proxied: box.AllowsBackgroundNetwork()})
	if err != nil {
		return info, c.service.learn(ctx, box.Record, err)
	}
	created := eventBy(c.caller, box.Record, "context.created", map[string]any{"context_id": id, "process_id": info.ProcessID, "working_directory": info.WorkingDirectory})
	// Asking again for one that exists finds the same interpreter.
	created.Once = "context/" + id + "/" + info.ProcessID
	c.service.config.Trail.Record(created)
	return info, nil
}

// Contexts lists the contexts, oldest first. The default one is among them once it has been used.
func (c Cells) Contexts(ctx context.Context) (list []sandbox.ContextInfo, err error) {
	err = c.look(ctx, func(box live) (err error) {
		list, err = box.node.Contexts(ctx, box.handle)
		return err
	})
	return list, err
}

// RestartContext empties a context, by killing its interpreter.
func (c Cells) RestartContext(ctx context.Context, id string) error {
	return c.change(ctx, "context.restarted", id, sandbox.Contexts.RestartContext)
}

// DeleteContext kills a context's interpreter, and forgets it.
func (c Cells) DeleteContext(ctx context.Context, id string) error {
	return c.change(ctx, "context.deleted", id, sandbox.Contexts.DeleteContext)
}

func (c Cells) change(ctx context.Context, eventType, id string, call func(sandbox.Contexts, context.Context, sandbox.Handle, string) error) error {
	return c.use(ctx, func(box live) error {
		err := call(box.node, ctx, box.handle, id)
		if err == nil {
			c.record(box, eventType, map[string]any{"context_id": id})
		}
		return err
	})
}
