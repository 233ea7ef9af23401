package cli

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/glovebox-sh/glovebox/internal/control/environment"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// commandFlags are those that `run` and `sandbox exec` share.
type commandFlags struct {
	stdin       bool
	variables   []string
	json        bool
	showChanges bool
	// timeout has a flag that each registers for itself.
	timeout time.Duration
}

func (f *commandFlags) register(flags *pflag.FlagSet) {
	flags.SortFlags = false
	// What follows the program is the program's.
	flags.SetInterspersed(false)
	flags.BoolVar(&f.stdin, "stdin", false, "give the command this program's stdin, up to 64MiB")
	flags.StringArrayVar(&f.variables, "env", nil, "set a variable, as `NAME=VALUE` (repeatable)")
	flags.BoolVar(&f.json, "json", false, "print the result as JSON, and exit with 0 whenever there is one")
	flags.BoolVar(&f.showChanges, "show-changes", false, "list the changed files on stderr (default on a terminal)")
	f.showChanges = isTerminal(os.Stderr)
}

// locateProgram makes a program's path absolute. The port takes no relative one,
// but at a prompt ./x is plain enough.
func locateProgram(argv []string, workdir string) []string {
	if program := argv[0]; strings.Contains(program, "/") && !path.IsAbs(program) {
		return append([]string{path.Join(sandbox.WorkspaceRoot, workdir, program)}, argv[1:]...)
	}
	return argv
}

func warnOfSynthesized(variables map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if environment.Synthesized(name) {
			say("--env %s has no effect, as Glovebox sets it; run `env %s=… PROGRAM` instead", name, name)
		}
	}
}

// readStdin reads stdin to its end, unless it is over a limit, for which there is a fix.
func readStdin(ctx context.Context, limit sandbox.Bytes, fix string) ([]byte, error) {
	input, err := unlessInterrupted(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(os.Stdin, int64(limit)+1)) })
	switch {
	case err != nil:
		return nil, fmt.Errorf("can't read stdin: %w", cause(err))
	case len(input) > int(limit):
		return nil, fmt.Errorf("stdin is over %s; %s", limit, fix)
	}
	return input, nil
}
