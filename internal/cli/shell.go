package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// partingTimeout bounds each request that tidies up, to a server that may have hung.
const partingTimeout = 3 * time.Second

type shellFlags struct {
	configuration, workdir string
	variables              []string
	network                bool
}

func newShellCommand() *cobra.Command {
	f := shellFlags{workdir: "."}
	cmd := &cobra.Command{
		Use:   "shell [flags] [SANDBOX] [-- PROGRAM [ARG...]]",
		Short: "Open a terminal in a sandbox",
		Long: `Open a terminal in a sandbox, with a login shell or another program. Without
SANDBOX it starts one, and destroys it at the end. The policy must allow
background processes, as the configuration interactive does.

Ctrl-C goes to the sandbox. To kill the program and leave, even if the server
hangs, press Enter and type ~. (a tilde and a dot).

The exit code is the program's own; 137 when it was killed, and 125 when
Glovebox itself failed.`,
		Example: `  glovebox sandbox shell
  glovebox sandbox shell $ID -- python3`,
		Args: func(cmd *cobra.Command, args []string) error {
			if names, _ := splitAtDash(cmd.Flags(), args); len(names) > 1 {
				return fmt.Errorf("a program must come after --; write `%s`", cmd.UseLine())
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	textFlag(flags, &f.configuration, "configuration", "make a new sandbox from the configuration `ID` (default interactive, or a conversation's own)")
	flags.StringArrayVar(&f.variables, "env", nil, "set a variable, as `NAME=VALUE` (repeatable)")
	workdirFlag(flags, &f.workdir)
	flags.BoolVar(&f.network, "network", false, "let it reach what the sandbox's policy allows without an approval")
	return onServer(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		names, argv := splitAtDash(flags, args)
		return f.run(ctx, c, names, argv)
	})
}

func splitAtDash(flags *pflag.FlagSet, args []string) (before, after []string) {
	if dash := flags.ArgsLenAtDash(); dash >= 0 {
		return args[:dash], args[dash:]
	}
	return args, nil
}

func (f *shellFlags) run(ctx context.Context, c *client.Client, names, argv []string) (err error) {
	spec := client.ProcessSpec{Dir: f.workdir, Network: f.network, Followed: true}
	if spec.Env, err = parsePairs("--env", f.variables); err != nil {
		return err
	} else if !isTerminal(os.Stdin) {
		return errors.New("stdin is not a terminal; in a script or a pipe, use `glovebox sandbox exec --stdin`")
	}
	if warnOfSynthesized(spec.Env); len(argv) > 0 {
		spec.Args = locateProgram(argv, f.workdir)
	}
	if len(names) > 0 {
		return openTerminal(ctx, sandboxNamed(c, names[0]).WithConfiguration(f.configuration), spec)
	}
	created, err := c.CreateSandbox(ctx, client.SandboxSpec{ConfigurationID: cmp.Or(f.configuration, "interactive")})
	if err != nil {
		return err
	}
	defer func() {
		if err := inParting(ctx, c.Sandbox(created.ID).Destroy); err != nil {
			say("can't destroy the sandbox %s, which will end when idle: %v", created.ID, err)
		}
	}()
	return openTerminal(ctx, c.Sandbox(created.ID), spec)
}

func inParting(ctx context.Context, tidy func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), partingTimeout)
	defer cancel()
	return tidy(ctx)
}

func openTerminal(ctx context.Context, box *client.Sandbox, spec client.ProcessSpec) error {
	size := terminalSize()
	spec.Terminal = &size
	process, err := startWithTerm(ctx, box, spec)
	if err != nil {
		return err
	}
	info, err := relayTerminal(ctx, process, size)
	if err != nil {
		// Nobody could get back to it.
		if killErr := inParting(ctx, process.Kill); killErr != nil && !errors.Is(killErr, client.ErrSandboxGone) {
			say("can't kill the process %s, which will end with its sandbox: %v", process.ID(), killErr)
		}
		return err
	}
	if info.KilledBy == "" {
		return exitCode(info.ExitCode)
	}
	var result sandbox.Result
	result.SetKilled(sandbox.KillReason(info.KilledBy))
	say("%s", describeKill(result, unknownBounds()))
	return exitCodeOf(result)
}

// startWithTerm passes TERM on, unless the policy lets no caller set a variable.
func startWithTerm(ctx context.Context, box *client.Sandbox, spec client.ProcessSpec) (*client.Process, error) {
	withTerm := spec
	withTerm.Env = map[string]string{"TERM": cmp.Or(os.Getenv("TERM"), "xterm")}
	maps.Copy(withTerm.Env, spec.Env)
	process, err := box.Start(ctx, withTerm)
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Code == client.ErrForbidden && refusal.Details["field"] == "env" {
		return box.Start(ctx, spec)
	}
	return process, err
}
