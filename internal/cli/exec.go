package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

type execFlags struct {
	commandFlags
	workdir                 string
	network, packageInstall bool
}

func newExecCommand() *cobra.Command {
	f := execFlags{workdir: "."}
	cmd := &cobra.Command{
		Use:   "exec [flags] SANDBOX -- PROGRAM [ARG...]",
		Short: "Run a command in a sandbox",
		Long: `Run a command in a sandbox, and stream its output. Ctrl-C kills the command.
One that needs approval waits for it.

The exit code is the command's own; 124 after a timeout, 137 when another limit
killed it, and 125 when Glovebox itself failed.`,
		Example: `  glovebox sandbox exec $ID -- python3 report.py
  glovebox sandbox exec conversation/chat-7 --network --package-install -- pip install pandas`,
		// Flags may also stand between the sandbox and the program.
		Args: func(cmd *cobra.Command, args []string) error {
			flags := cmd.Flags()
			if len(args) == 0 || flags.ArgsLenAtDash() == 0 {
				return fmt.Errorf("name the sandbox first; write `%s`", cmd.UseLine())
			}
			if err := flags.Parse(args[1:]); err != nil {
				return cmd.FlagErrorFunc()(cmd, err)
			} else if flags.Changed("help") {
				return pflag.ErrHelp
			} else if flags.NArg() == 0 {
				return fmt.Errorf("there is nothing to run; write `%s`", cmd.UseLine())
			}
			return nil
		},
	}
	flags := cmd.Flags()
	f.register(flags)
	flags.Func("timeout", "kill the command after this `TIME`, if its class has not", func(text string) (err error) {
		f.timeout, err = parseTimeout(text)
		return err
	})
	workdirFlag(flags, &f.workdir)
	flags.BoolVar(&f.network, "network", false, "let the command reach what the sandbox's policy allows")
	flags.BoolVar(&f.packageInstall, "package-install", false, "let it reach the package registries that the policy allows, too")
	return onServer(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		return f.exec(ctx, c, sandboxNamed(c, args[0]), flags.Args())
	})
}

func workdirFlag(flags *pflag.FlagSet, into *string) {
	flags.Func("workdir", "start in the folder `DIR` of the workspace", func(text string) error {
		folder, err := parseWorkspacePath(text)
		*into = folder.path
		_, empty := parseText[string](text)
		return errors.Join(empty, err)
	})
}

func (f *execFlags) exec(ctx context.Context, c *client.Client, box *client.Sandbox, argv []string) (err error) {
	command := client.Command{Args: locateProgram(argv, f.workdir), Dir: f.workdir, Timeout: f.timeout, Network: f.network, PackageInstall: f.packageInstall}
	if command.Env, err = parsePairs("--env", f.variables); err != nil {
		return err
	}
	warnOfSynthesized(command.Env)
	if f.stdin {
		if command.Stdin, err = readStdin(ctx, sandbox.MaxStdinBytes, "copy the data in, with `glovebox sandbox cp`"); err != nil {
			return err
		}
	}
	running, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	relay := &outputRelay{onFailure: abandon}
	if !f.json {
		command.Stdout, command.Stderr = relay.writer(sandbox.Stdout), relay.writer(sandbox.Stderr)
	}
	result, err := runApproved(running, c, box, command)
	if result == nil {
		relay.endLine(true)
		return cmp.Or(context.Cause(running), err)
	} else if f.json {
		return printRecord(result)
	}
	if result.Reset != "" {
		relay.endLine(true)
		say("%s", describeReset(result.Reset))
	}
	r := report{result: resultOf(result), bounds: unknownBounds(), showChanges: f.showChanges, egressFix: serverEgressFix}
	if result.KilledBy != "" && running.Err() == nil {
		r.bounds, _ = boundsOf(ctx, c.Sandbox(result.SandboxID)) // The advice holds without the amounts.
	}
	return r.finish(running, relay)
}

func describeReset(lost string) string {
	if lost == "workspace" {
		return "this command ran in a new sandbox; the earlier files and processes are gone"
	}
	return "the sandbox was restarted before this command; the workspace was kept, but the earlier processes and /tmp are gone"
}

// resultOf returns what a [report] needs of a result.
func resultOf(from *client.Result) sandbox.Result {
	result := sandbox.Result{Timeout: from.Timeout, Exhausted: sandbox.DiskResource(from.Exhausted), FilesChangedTruncated: from.FilesChangedTruncated}
	if result.SetExited(from.ExitCode); from.KilledBy != "" {
		result.SetKilled(sandbox.KillReason(from.KilledBy))
	}
	for _, c := range from.FilesChanged {
		result.FilesChanged = append(result.FilesChanged, sandbox.FileChange{Path: c.Path, Change: sandbox.Change(c.Change), Kind: sandbox.Kind(c.Kind), SizeBytes: c.SizeBytes})
	}
	for _, r := range from.EgressRefusals {
		result.EgressRefusals = append(result.EgressRefusals,
			sandbox.EgressRefusal{Host: r.Host, Port: r.Port, Outcome: egress.Outcome(r.Outcome), Reason: egress.Reason(r.Reason), Count: r.Count})
	}
	return result
}
