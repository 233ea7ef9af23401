package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/tools"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

type runFlags struct {
	commandFlags
	inputs []string
	out    string
}

func newRunCommand(global *globalFlags) *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] -- PROGRAM [ARG...]",
		Short: "Run one command in a new sandbox",
		Long: `Run one command in a new sandbox, stream its output, and remove the sandbox.

The exit code is the command's own; 124 after a timeout, 137 when another limit
killed it, and 125 when Glovebox itself failed.`,
		Example: `  glovebox run -- python3 -c 'print(6 * 7)'
  glovebox run --in sales.csv --in report.py --out results -- python3 report.py
  glovebox run --timeout 10s --memory 256MiB --json -- sh -c 'make test'`,
		RunE: func(cmd *cobra.Command, argv []string) error {
			if len(argv) == 0 {
				return errors.New("there is nothing to run; write `glovebox run -- PROGRAM [ARG...]`")
			}
			s, err := global.newSession()
			if err != nil {
				return err
			}
			return s.run(cmd.Context(), f, argv)
		},
	}
	f.register(cmd, &global.overrides)
	return cmd
}

func (f *runFlags) register(cmd *cobra.Command, o *overrides) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.inputs, "in", nil, "copy the file or folder at `PATH` into the workspace (repeatable)")
	textFlag(flags, &f.out, "out", "copy created and modified files to `DIR`")
	f.commandFlags.register(flags)
	registerAllow(cmd, o)
	registerSandboxFlags(cmd, o)
	override(o, flags, "timeout", "limits.wall_clock_seconds", func(text string) (seconds int64, err error) {
		f.timeout, err = parseTimeout(text)
		return int64((f.timeout-1)/time.Second) + 1, err
	}, func(s *config.Settings) *int64 { return &s.Limits.WallClockSeconds }, "kill the command after this `TIME` (default 5m)")
	override(o, flags, "cpu", "limits.cpu_millicores", parseCPU,
		func(s *config.Settings) *int64 { return &s.Limits.CPUMillicores }, "throttle to this many `CORES`, like 0.5 or 500m (default 2000m)")
	override(o, flags, "memory", "limits.memory_bytes", sandbox.ParseBytes,
		func(s *config.Settings) *sandbox.Bytes { return &s.Limits.MemoryBytes }, "allow this `SIZE` of memory (default 2GiB)")
	override(o, flags, "pids", "limits.pids_max", parseCount,
		func(s *config.Settings) *int64 { return &s.Limits.PIDsMax }, "allow this `COUNT` of processes and threads (default 512)")
	override(o, flags, "disk", "limits.workspace_bytes", sandbox.ParseBytes,
		func(s *config.Settings) *sandbox.Bytes { return &s.Limits.WorkspaceBytes }, "allow this `SIZE` of workspace (default 4GiB)")
	override(o, flags, "inodes", "limits.inodes_max", parseCount,
		func(s *config.Settings) *int64 { return &s.Limits.InodesMax }, "allow this `COUNT` of files and folders (default 100000)")
	override(o, flags, "max-output", "output.maximum_bytes", sandbox.ParseBytes,
		func(s *config.Settings) *sandbox.Bytes { return &s.Output.MaximumBytes }, "allow this `SIZE` of stdout and stderr together (default 4MiB)")
}

func registerSandboxFlags(cmd *cobra.Command, o *overrides) {
	override(o, cmd.Flags(), "image", "image", parseText[string],
		func(s *config.Settings) *string { return &s.Image }, "boot the pulled or imported image `REF` (default host, this machine's /usr)")
	override(o, cmd.Flags(), "mechanism", "mechanism", parseText[sandbox.Mechanism],
		func(s *config.Settings) *sandbox.Mechanism { return &s.Mechanism }, "isolate with the mechanism `NAME`: gvisor (the default), microvm or docker")
}

// job is a run whose every argument has been checked.
type job struct {
	runFlags
	command   sandbox.Command
	variables map[string]string
	upload    *upload
}

func (s *session) run(ctx context.Context, f runFlags, argv []string) error {
	j, err := s.newJob(f, argv)
	if err != nil {
		return err
	}
	if err := s.openData(); err != nil {
		return err
	}
	digest, err := s.resolveImage()
	if err != nil {
		return err
	}
	if f.stdin {
		if j.command.Stdin, err = readStdin(ctx, sandbox.MaxStdinBytes, "pass the data as a file, with --in"); err != nil {
			return err
		}
	}
	return s.withNode(ctx, func() error {
		handle, err := s.provision(ctx, digest, j.variables)
		if err != nil {
			return err
		}
		return s.runIn(ctx, handle, j)
	})
}

func (s *session) newJob(f runFlags, argv []string) (j job, err error) {
	j = job{runFlags: f, command: sandbox.Command{
		ID: uuid.NewString(), Argv: locateProgram(argv, "."), Timeout: f.timeout, MaximumOutputBytes: int64(s.settings.Output.MaximumBytes),
		Network: s.settings.GrantedEgress().Mode == egress.Allowlist,
	}}
	if err := j.command.Validate(); err != nil {
		return j, err
	}
	if j.variables, err = parsePairs("--env", f.variables); err != nil {
		return j, err
	}
	if err := s.variables.CheckCaller(j.variables); err != nil {
		return j, fmt.Errorf("--env: %w", err)
	}
	if err := checkDestination(f.out); err != nil {
		return j, err
	}
	j.upload, err = planInputs(f.inputs, localBounds(s.settings))
	return j, err
}

func (s *session) runIn(ctx context.Context, handle sandbox.Handle, j job) error {
	files := s.node.Workspace(handle)
	if err := j.upload.send(ctx, files); err != nil {
		return fmt.Errorf("--in: %w", err)
	}
	var destination *download
	if j.out != "" {
		var err error
		if destination, err = openOutput(j.out, files, j.upload); err != nil {
			return err
		}
		defer destination.close()
	}
	s.warnBefore(j)

	running, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	relay := &outputRelay{onFailure: abandon}
	var sink sandbox.Sink
	if !j.json {
		sink = relay.write
	}
	result, err := s.node.Execute(running, handle, j.command, sink)
	if err != nil {
		return err
	}
	var copyErr error
	if destination != nil {
		copyErr = receiveOutput(running, destination, files, result)
	}
	if j.json {
		printed := runResult{CommandResult: tools.NewCommandResult(j.command.ID, result)}
		if copyErr != nil {
			say("%v", copyErr)
			printed.OutError = copyErr.Error()
		}
		return printJSON(printed)
	}
	return report{
		result: result, bounds: localBounds(s.settings), showChanges: j.showChanges, copyErr: copyErr,
		egressFix: func(d egress.Decision) string { return egressFix(d, s.settings) },
	}.finish(running, relay)
}

// runResult is what --json prints.
type runResult struct {
	tools.CommandResult
	// OutError says why --out could not copy every file.
	OutError string `json:"out_error,omitempty"`
}

// warnBefore says what won't be as the user may expect.
func (s *session) warnBefore(j job) {
	warnOfSynthesized(j.variables)
	if s.settings.Network.Access == "allow" && !j.command.Network {
		say("network.access is allow, but no destination is open to it; list some under egress, with mode: allowlist")
	}
	for _, skipped := range j.upload.skipped {
		say("--in left out %s, which is not a file, folder or link", printable(skipped))
	}
	if s.node.Description.Mechanism == sandbox.Fake {
		say("the mechanism fake runs nothing; this result is made up")
	} else if warning := s.node.Description.Caution(); warning != "" {
		say("%s", warning)
	}
	var gaps []string
	for _, gap := range s.node.Description.Gaps {
		gaps = append(gaps, gap.Limit)
	}
	if len(gaps) > 0 {
		say("this host can't enforce a hard limit on %s; `glovebox doctor` says why, and how to fix it", strings.Join(gaps, ", "))
	}
}
