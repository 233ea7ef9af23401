package sandboxes

import (
	"context"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/filewire"
)

// use runs an operation for a caller that may start the file tool.
func (r outside) use(ctx context.Context, operation func(live) error) error {
	f := r.files
	if err := f.caller.Require(auth.SandboxExecute); err != nil {
		return needsProcess(err)
	}
	return background(f).use(ctx, func(box live) error {
		if err := box.CheckBackground(); err != nil {
			return needsProcess(err)
		}
		return operation(box)
	})
}

func needsProcess(refusal error) error {
	explained := fault.Public(refusal)
	explained.Message = "a path outside " + sandbox.WorkspaceRoot + " needs a process in the sandbox, and " + explained.Message
	return explained
}

// inTurn is use, for a call that will end by itself.
func (r outside) inTurn(ctx context.Context, operation func(live) error) error {
	return r.use(ctx, func(box live) error {
		leave, err := r.files.service.turns.take(ctx, toolCalls, box.ID)
		if err != nil {
			return err
		}
		defer leave()
		return operation(box)
	})
}

func (r outside) call(ctx context.Context, name string, args []string, talk func(live, *fileTool) error) error {
	return r.inTurn(ctx, func(box live) error {
		return r.run(ctx, box, name, args, func(tool *fileTool) error { return talk(box, tool) })
	})
}

// run starts the tool, and sees that it has ended by the time it returns.
func (r outside) run(ctx context.Context, box live, name string, args []string, talk func(*fileTool) error) error {
	f := r.files
	info, err := f.service.Processes(f.caller, f.address).Start(ctx, idempotency.Once(), Process{Argv: args, FileTool: true, WorkingDirectory: "/", Stdin: true})
	if err != nil {
		return err
	}
	tool := newFileTool(box.node, box.handle, info.ID, quoted(name))
	tool.longListing = f.takeListingTurn
	defer tool.end(ctx)
	return talk(tool)
}

// stage is run for a call that stages something, whose first two operands say where.
func (r outside) stage(ctx context.Context, box live, name string, args []string, talk func(*fileTool) error) error {
	interrupted := false
	err := r.run(ctx, box, name, args, func(tool *fileTool) error {
		defer func() { interrupted = !tool.answered }()
		return talk(tool)
	})
	if interrupted {
		ctx, cancel := cleanup(ctx)
		defer cancel()
		_ = r.run(ctx, box, name, []string{filewire.Discard, args[1], args[2]}, func(tool *fileTool) error { return tool.answer(ctx, nil) }) // The first error says more.
	}
	return err
}
