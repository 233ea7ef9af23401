package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Processes is a caller's way to one sandbox's background processes and terminals.
// Each call checks the caller and the sandbox anew.
type Processes struct{ background }

// Processes returns those at an address. Only a start gives a conversation a sandbox.
func (s *Service) Processes(caller auth.Principal, address Address) Processes {
	return Processes{background{service: s, caller: caller, address: address}}
}

// Process is a caller's background process. It has one of Argv, Shell and Python or,
// with a terminal, none of them, for a login shell.
type Process struct {
	Argv          []string
	Shell, Python *string
	// FileTool says that Argv holds the arguments of the guest's file tool.
	FileTool bool
	// WorkingDirectory is relative to the workspace, or absolute.
	WorkingDirectory string
	Environment      map[string]string
	Tag              string
	// Timeout may be zero, for as long as the sandbox lives.
	Timeout  time.Duration
	Stdin    bool
	Terminal *sandbox.TerminalSize
	Network  bool
	// Followed says that [Processes.Follow] comes next, and must miss no output.
	Followed bool
}

// ProcessInfo describes a process, and says where it is.
type ProcessInfo struct {
	sandbox.ProcessInfo
	SandboxID string
}

func (p Process) loginShell() bool {
	return p.Terminal != nil && p.Argv == nil && p.Shell == nil && p.Python == nil
}

// asCommand returns all that the rules for commands apply to.
func (p Process) asCommand() Command {
	c := Command{Argv: p.Argv, Shell: p.Shell, Python: p.Python, Environment: p.Environment, Network: p.Network}
	if p.loginShell() {
		c.Shell = new("")
	}
	return c
}

func (p Process) check(s *Service) error {
	var terminal, timeout error
	if p.Terminal != nil {
		terminal = p.Terminal.Validate()
	}
	if p.Timeout < 0 {
		timeout = errors.New("it is negative; leave it out for none")
	}
	return cmp.Or(
		s.Check(p.asCommand()), invalid("working_directory", sandbox.ValidateProcessDirectory(p.WorkingDirectory)), invalid("terminal", terminal),
		invalid("timeout_seconds", timeout), invalid("tag", fault.CheckText("the tag", p.Tag, sandbox.MaxProcessTagBytes)),
	)
}

// Start starts a process, named after the operation. It runs on whatever becomes of ctx.
func (p Processes) Start(ctx context.Context, operation *idempotency.Operation, given Process) (ProcessInfo, error) {
	s := p.service
	if err := cmp.Or(p.caller.Require(auth.SandboxExecute), given.check(s)); err != nil {
		return ProcessInfo{}, err
	}
	box, command, err := p.admit(ctx, operation, given.asCommand())
	if err != nil {
		return ProcessInfo{}, err
	}
	process := sandbox.Process{
		ID: command.ID, Kind: sandbox.KindProgram, Argv: command.Argv, WorkingDirectory: given.WorkingDirectory, Environment: command.Environment, Tag: given.Tag,
		Timeout: given.Timeout, RunDeadline: command.RunDeadline, Stdin: given.Stdin, Terminal: given.Terminal,
		Network: command.Network, Destinations: command.Destinations, Awaited: given.Followed,
	}
	if given.FileTool {
		process.Kind = sandbox.KindFileTool
	} else if given.loginShell() {
		process.Argv = []string{command.Argv[0], "-l"}
	}
	defer s.activity.begin(box.Record)()
	// A caller that hangs up must not leave a process without its event.
	starting, cancel := s.outlasting(ctx)
	defer cancel()
	info, err := box.node.LaunchProcess(starting, box.handle, process)
	if err != nil {
		return ProcessInfo{}, s.learn(ctx, box.Record, err)
	}
	command.Argv, command.WorkingDirectory = process.Argv, process.WorkingDirectory
	details := audited(command)
	delete(details, "command_id")
	delete(details, "stdin_bytes")
	details["process_id"], details["kind"], details["terminal"] = info.ID, info.Kind, info.Terminal != nil
	started := eventBy(p.caller, box.Record, "process.started", details)
	started.Once, started.At = "started/"+info.ID, info.StartedAt
	s.config.Trail.Record(started)
	return ProcessInfo{info, box.ID}, nil
}

// List returns the processes that are alive or have lately ended, oldest first.
func (p Processes) List(ctx context.Context) (list []ProcessInfo, err error) {
	err = p.look(ctx, func(box live) error {
		found, err := box.node.Processes(ctx, box.handle)
		for _, info := range found {
			list = append(list, ProcessInfo{info, box.ID})
		}
		return err
	})
	return list, err
}

// ProcessOutput is a part of a process's output, with its state.
type ProcessOutput struct {
	sandbox.ProcessOutput
	SandboxID string
}

// Read returns a process's state and a part of its output, perhaps after a wait.
func (p Processes) Read(ctx context.Context, id string, read sandbox.ProcessRead) (output ProcessOutput, err error) {
	err = p.look(ctx, func(box live) (err error) {
		output, err = p.read(ctx, box, id, read)
		return err
	})
	return output, err
}

func (p Processes) read(ctx context.Context, box live, id string, read sandbox.ProcessRead) (ProcessOutput, error) {
	reading, cancel := p.service.outlasting(ctx)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	output, err := box.node.ReadProcess(reading, box.handle, id, read)
	if err != nil && p.service.life.Err() != nil {
		err = fault.Unavailable.Errorf("this replica is shutting down; the process runs on, so attach to it through another")
	}
	return ProcessOutput{output, box.ID}, err
}

// FromNow is the offset at which [Processes.Follow] passes over the output so far.
const FromNow = -1

// followBytes is the most that one follower holds at once.
const followBytes = 256 << 10

// Follow passes a process's output to sink, from an offset until the program has
// ended or sink fails. The first call comes at once, and any may have no chunks. A
// process that is ahead waits for a follower that keeps reading, so that misses nothing.
func (p Processes) Follow(ctx context.Context, id string, offset int64, sink func(ProcessOutput) error) error {
	return p.look(ctx, func(box live) error {
		read := sandbox.ProcessRead{Offset: offset, MaxBytes: followBytes, Reader: idempotency.NewID()}
		if offset == FromNow {
			state, err := p.read(ctx, box, id, sandbox.ProcessRead{})
			if err != nil {
				return err
			}
			read.Offset = state.Info.OutputBytes
		}
		for {
			output, err := p.readPatiently(ctx, &box, id, read)
			if err == nil {
				err = sink(output)
			}
			if err != nil || output.Complete() {
				if output.Info.Alive() && !errors.Is(err, sandbox.ErrUnavailable) {
					leaving, cancel := cleanup(ctx)
					defer cancel()
					_, _ = p.read(leaving, box, id, sandbox.ProcessRead{Reader: read.Reader, Leave: true}) // The node's patience runs out anyway.
				}
				return err
			}
			read.Offset, read.Wait = output.Next, sandbox.MaxProcessWait
		}
	})
}

// readPatiently outlasts a short break in the connection to the node.
func (p Processes) readPatiently(ctx context.Context, box *live, id string, read sandbox.ProcessRead) (ProcessOutput, error) {
	output, err := p.read(ctx, *box, id, read)
	for deadline := time.Now().Add(sandbox.ReattachWindow); errors.Is(err, sandbox.ErrNoAnswer) && time.Now().Before(deadline); {
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
			return output, ctx.Err()
		}
		if box.node, err = p.service.config.Nodes.Client(box.NodeID); err == nil {
			output, err = p.read(ctx, *box, id, read)
		}
	}
	return output, err
}

// Write gives a process input. Like a command's, that is not audited.
func (p Processes) Write(ctx context.Context, id string, input sandbox.ProcessInput) error {
	return p.use(ctx, func(box live) error { return box.node.WriteProcess(ctx, box.handle, id, input) })
}

// Resize sets the size of a terminal.
func (p Processes) Resize(ctx context.Context, id string, size sandbox.TerminalSize) error {
	return p.use(ctx, func(box live) error {
		return cmp.Or(invalid("terminal", size.Validate()), box.node.ResizeProcess(ctx, box.handle, id, size))
	})
}

// Signal signals a process's group or, with [sandbox.SignalKill], ends all that it has started.
func (p Processes) Signal(ctx context.Context, id string, signal sandbox.Signal) error {
	return p.use(ctx, func(box live) error {
		if _, err := signal.Number(); err != nil {
			return invalid("signal", err)
		}
		err := box.node.SignalProcess(ctx, box.handle, id, signal)
		if err == nil {
			p.record(box, "process.signalled", map[string]any{"process_id": id, "signal": signal})
		}
		return err
	})
}
