package gvisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/image"
	"github.com/glovebox-sh/glovebox/internal/runsclaunch"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// guestCapabilities let the guest start commands as another user, kill them and
// confine them. They are capabilities in gVisor's kernel; commands get none.
var guestCapabilities = []string{
	"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_KILL", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_RESOURCE",
}

// writeBundle fills the directory that runsc starts from.
func writeBundle(bundle string, root *image.Root, limits sandbox.Limits, user int) error {
	spec, err := json.Marshal(runtimeSpec(bundle, root, limits, user))
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(bundle, "config.json"), spec, 0o600),
		os.WriteFile(filepath.Join(bundle, runsclaunch.MemInfoFile), fmt.Appendf(nil, "MemTotal: %d kB\n", limits.MemoryBytes>>10), 0o600),
		os.Mkdir(filepath.Join(bundle, runsclaunch.WorkspaceDirectory), 0o700),
		os.Mkdir(filepath.Join(bundle, runsclaunch.StateDirectory), 0o700),
	)
}

func runtimeSpec(bundle string, root *image.Root, limits sandbox.Limits, user int) specs.Spec {
	mounts := []specs.Mount{
		{Destination: "/proc", Type: "proc", Source: "proc"},
		{Destination: "/dev", Type: "dev", Source: "dev", Options: []string{"ro"}},
		{Destination: "/sys", Type: "sysfs", Source: "sysfs", Options: []string{"ro"}},
		{Destination: "/sys/fs/cgroup", Type: "cgroup", Source: "cgroup"},
		{
			Destination: sandbox.WorkspaceRoot, Type: "bind", Source: filepath.Join(bundle, runsclaunch.WorkspaceDirectory),
			Options: []string{"bind", "rw", "nosuid", "nodev"},
		},
	}
	for _, scratch := range driver.Scratches(limits) {
		mounts = append(mounts, specs.Mount{
			Destination: scratch.Path, Type: "tmpfs", Source: "tmpfs", Options: strings.Split("nosuid,nodev,"+scratch.Options(), ","),
		})
	}
	for _, path := range root.Binds {
		mounts = append(mounts, specs.Mount{Destination: path, Type: "bind", Source: path, Options: []string{"rbind", "ro", "nosuid", "nodev"}})
	}
	// When the host itself runs short of memory, sandboxes go first.
	oomScore := 1000
	return specs.Spec{
		Version:  specs.Version,
		Hostname: "sandbox",
		Root:     &specs.Root{Path: root.Path, Readonly: true},
		Mounts:   mounts,
		Process: &specs.Process{
			Args: []string{"glovebox-guest", string(guestwire.OnGVisor), strconv.Itoa(user)},
			Cwd:  "/",
			// With more, Go's idle threads take turns with the command on the same few cores.
			Env:             []string{"GOMAXPROCS=1"},
			NoNewPrivileges: true,
			OOMScoreAdj:     &oomScore,
			Capabilities:    &specs.LinuxCapabilities{Bounding: guestCapabilities, Permitted: guestCapabilities, Effective: guestCapabilities},
			Rlimits: []specs.POSIXRlimit{
				{Type: "RLIMIT_NOFILE", Soft: guestwire.MaxOpenFiles, Hard: guestwire.MaxOpenFiles},
				{Type: "RLIMIT_CORE"},
			},
		},
	}
}
