// Package cli is the glovebox command. Start at [Main].
//
// Stdout belongs to the sandbox's output, or to what a command was asked to
// print. All that Glovebox says for itself goes to stderr, one line at a time,
// after "glovebox: ". An error names its cause and then, after a semicolon, the fix.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// The exit codes that aren't the command's own. They follow timeout(1) and the shell.
const (
	exitTimeout    = 124
	exitFailure    = 125
	exitSignalled  = 128
	exitKilled     = 137
	exitBrokenPipe = 141
)

// exitCode ends the program with a code, when all has been said.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// interruption is the cause of a context that a signal ended.
type interruption struct{ signal syscall.Signal }

func (i interruption) Error() string { return "stopped by a signal: " + i.signal.String() }

// Main runs the command line, and returns the exit code.
func Main(args []string) int {
	ctx, stop := untilInterrupted()
	defer stop()
	root := newRootCommand()
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if code, ok := errors.AsType[exitCode](err); ok || err == nil {
		return int(code)
	}
	if stopped, ok := errors.AsType[interruption](context.Cause(ctx)); ok {
		say("%v", stopped)
		return exitSignalled + int(stopped.signal)
	}
	// Whoever closed the pipe has read enough, as after `| head`.
	if write, ok := errors.AsType[*fs.PathError](err); ok && write.Path == os.Stdout.Name() && errors.Is(write, syscall.EPIPE) {
		return exitBrokenPipe
	}
	say("%v", err)
	return exitFailure
}

// untilInterrupted returns a context that the first signal ends. A second one
// ends the process, and the node cleans up alone.
func untilInterrupted() (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	for _, wanted := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		// As under nohup.
		if wanted != syscall.SIGHUP || !signal.Ignored(wanted) {
			signal.Notify(signals, wanted)
		}
	}
	// A closed pipe is then an error from Write, after which we can clean up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() {
		defer signal.Stop(signals)
		select {
		case received := <-signals:
			cancel(interruption{received.(syscall.Signal)})
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}

// unlessInterrupted stops waiting for work that no context can end, such as a read of stdin.
func unlessInterrupted[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = work()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return none, ctx.Err()
	case err := <-done:
		return value, err
	}
}

func newRootCommand() *cobra.Command {
	root := commandGroup("glovebox", "Run untrusted code in a sandbox with its own kernel, hard limits and no network")
	root.Example = "  glovebox run -- python3 -c 'print(6 * 7)'\n  glovebox doctor"
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok && invalid.GetFlag().Value.Type() != "bool" {
			return fmt.Errorf("--%s: %w", invalid.GetFlag().Name, invalid.Unwrap())
		}
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	var global globalFlags
	global.register(root)
	root.AddCommand(
		newRunCommand(&global), newServeCommand(&global), newMCPCommand(&global), newDoctorCommand(&global),
		newImageCommand(&global), newMicroVMCommand(&global), newKeyCommand(&global), newEgressCommand(&global),
		newSandboxCommand(), newArtifactCommand(), newApprovalCommand(), newApplyCommand(), newGetCommand(), newDeleteCommand(),
		newBackupCommand(&global), newRestoreCommand(&global), newVersionCommand())
	root.Version = versionLine()
	root.SetVersionTemplate("{{.Version}}\n")
	addCompletions(root)
	return root
}

// commandGroup returns a command that only holds others.
func commandGroup(name, summary string) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: summary, SuggestionsMinimumDistance: 2,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("there is no command %.40q; did you mean `%s %s`?", args[0], cmd.CommandPath(), near[0])
			}
			return fmt.Errorf("there is no command %.40q; see `%s --help`", args[0], cmd.CommandPath())
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
}

func exactArgs(count int) cobra.PositionalArgs { return rangeArgs(count, count) }

// rangeArgs is like cobra's own, with the usage as the fix.
func rangeArgs(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("wrong number of arguments; write `%s`", cmd.UseLine())
		}
		return nil
	}
}
