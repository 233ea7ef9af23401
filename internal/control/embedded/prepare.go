package embedded

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"syscall"

	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
)

// aptVariables are all that a download may need of our environment.
var aptVariables = []string{"PATH", "APT_CONFIG", "http_proxy", "https_proxy", "no_proxy"}

// PrepareMicroVM has the node's program prepare a kernel in the data directory,
// from the package if one is named. It returns the kernel's version.
func PrepareMicroVM(ctx context.Context, programs, dataDir, deb string, log io.Writer) (string, error) {
	return runJob(ctx, programs, aptVariables, log, nodewire.PrepareMicroVM, dataDir, deb)
}

// runJob runs the node's program to its end, with only the variables named, and returns its output.
func runJob(ctx context.Context, programs string, variables []string, log io.Writer, args ...string) (string, error) {
	path, err := locate(programs)
	if err != nil {
		return "", err
	}
	complaints := &nodeLog{to: log}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env, cmd.Stderr = []string{"PATH=/usr/bin:/bin"}, complaints
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	for _, name := range variables {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	output, err := cmd.Output()
	if err != nil && complaints.fatal != "" {
		err = errors.New(complaints.fatal)
	}
	return string(output), cmp.Or(ctx.Err(), err)
}
