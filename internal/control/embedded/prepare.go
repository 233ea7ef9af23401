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
	path, err := locate(programs)
	if err != nil {
		return "", err
	}
	complaints := &nodeLog{to: log}
	cmd := exec.CommandContext(ctx, path, nodewire.PrepareMicroVM, dataDir, deb)
	cmd.Env, cmd.Stderr = []string{"PATH=/usr/bin:/bin"}, complaints
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	for _, name := range aptVariables {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	version, err := cmd.Output()
	if err != nil && complaints.fatal != "" {
		err = errors.New(complaints.fatal)
	}
	return string(version), cmp.Or(ctx.Err(), err)
}
