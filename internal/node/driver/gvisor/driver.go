// Package gvisor is the default driver. It boots each sandbox on gVisor's
// user-space kernel, with the systrap platform, and so needs neither Docker nor
// KVM. The stream is two inherited pipes, and the workspace is a local volume.
package gvisor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/node/cgroup"
	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/image"
	"github.com/glovebox-sh/glovebox/internal/node/volume"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Config is what the driver needs from its node.
type Config struct {
	// Programs is the directory that holds glovebox-runsc and glovebox-guest.
	Programs string
	// Directory is the node's own, for bundles and mount points.
	Directory string
	// Volumes is the directory of the node's persistent volumes. If it is empty,
	// the node keeps none.
	Volumes string
	Images  *image.Store
	Cgroups *cgroup.Tree
	// HostRoot says that the node is root on the host, not only in a user namespace.
	HostRoot bool
	// DiskFloorBytes is the free disk under which a writing command is stopped.
	DiskFloorBytes int64
}

// Driver implements [driver.Driver].
type Driver struct {
	Config
	runsc, guest string
	sidecars     string
	volumes      volume.Backend
	// store is nil on a node that keeps no persistent volumes.
	store *volume.Store
	// user is the uid and gid of commands.
	user int
}

// sandboxUser is the uid and gid of commands on a node with root.
const sandboxUser = 1000

// sidecarNames are the programs that runsc starts. glovebox-runsc is all of them.
var sidecarNames = []string{"gvisor_sentry", "gvisor-sentry-prewarmer", "gvisor-proc-umounter"}

// New checks that the host can run sandboxes, and returns the driver.
func New(config Config) (*Driver, error) {
	d := &Driver{
		Config:   config,
		runsc:    filepath.Join(config.Programs, "glovebox-runsc"),
		guest:    filepath.Join(config.Programs, "glovebox-guest"),
		sidecars: filepath.Join(config.Directory, "gvisor-bin"),
		volumes:  volume.InMemory(config.DiskFloorBytes),
	}
	for _, program := range []string{d.runsc, d.guest} {
		if _, err := os.Stat(program); err != nil {
			return nil, fmt.Errorf("can't find %s beside glovebox-node; install all four programs in one directory", filepath.Base(program))
		}
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(config.Directory, &disk); err == nil && disk.Flags&unix.ST_NOEXEC != 0 {
		return nil, errors.New("the data directory is on a file system mounted noexec, from which no image can run; name another with --data-dir")
	}
	if config.HostRoot {
		var err error
		if d.volumes, err = volume.OnDisk(config.DiskFloorBytes); err != nil {
			return nil, err
		}
		d.user = sandboxUser
	}
	if config.Volumes != "" {
		var err error
		if d.store, err = volume.OpenStore(d.volumes, config.Volumes); err != nil {
			return nil, err
		}
	}
	errs := []error{os.Mkdir(d.sidecars, 0o700)}
	for _, name := range sidecarNames {
		errs = append(errs, os.Symlink(d.runsc, filepath.Join(d.sidecars, name)))
	}
	return d, errors.Join(errs...)
}

// What gVisor itself takes from the host.
const (
	baseMemoryBytes   = 64 << 20
	memoryBytesPerPID = 1 << 20
	baseTasks         = 128
	tasksPerPID       = 3
	// tasksPerCore allows for the Sentry's threads, which grow with its CPUs.
	tasksPerCore = 8
	// memoryBytesPerInode is the kernel's cost of one file in a tmpfs.
	memoryBytesPerInode = 1 << 10
)

// Footprint implements [driver.Driver]. Hitting a host limit takes the whole
// sandbox down, so each leaves the guest room to stop the command first.
func (d *Driver) Footprint(limits sandbox.Limits) driver.Footprint {
	memory := int64(limits.MemoryBytes)
	footprint := driver.Footprint{
		MemoryBytes: baseMemoryBytes + memory + max(memory, limits.PIDsMax*memoryBytesPerPID),
		Tasks:       baseTasks + limits.PIDsMax*tasksPerPID + wholeCores(limits)*tasksPerCore,
	}
	if d.HostRoot {
		footprint.DiskBytes = int64(limits.WorkspaceBytes)
	} else {
		footprint.MemoryBytes += int64(limits.WorkspaceBytes) + limits.InodesMax*memoryBytesPerInode
	}
	return footprint
}

func wholeCores(limits sandbox.Limits) int64 { return (limits.CPUMillicores + 999) / 1000 }

// Describe implements [driver.Driver].
func (d *Driver) Describe() sandbox.Description {
	cgroups, fix := "version 1", "run as root"
	if d.Cgroups.Unified() {
		cgroups, fix = "version 2", "run as root, or under `systemd-run --user --scope -p Delegate=yes`"
	}
	user := "uid 1000, without capabilities"
	if d.HostRoot {
		fix = "mount the cpu, memory and pids cgroup controllers writable"
	} else {
		user = "uid 0 without capabilities, as only one id is mapped without root"
	}
	description := sandbox.Description{
		Mechanism: sandbox.GVisor,
		Rootless:  !d.HostRoot,
		Facts: []sandbox.Fact{
			{Subject: "commands run as", Detail: user},
			{Subject: "cgroups", Detail: cgroups},
			{Subject: "workspace", Detail: d.volumes.String()},
		},
	}
	for _, gap := range []struct {
		controller    cgroup.Controller
		limit, effect string
	}{
		{cgroup.CPU, "cpu_millicores", "not enforced"},
		{cgroup.Memory, "memory_bytes", "metered inside the sandbox, with no hard cap behind it"},
		{cgroup.PIDs, "pids_max", "enforced inside the sandbox, with no hard cap behind it"},
	} {
		if !d.Cgroups.Has(gap.controller) {
			description.Gaps = append(description.Gaps, sandbox.Gap{Limit: gap.limit, Effect: gap.effect, Fix: fix})
		}
	}
	if d.store != nil && !d.HostRoot {
		for _, limit := range []string{"workspace_bytes", "inodes_max"} {
			description.Gaps = append(description.Gaps, sandbox.Gap{
				Limit: limit, Effect: "metered in a persistent workspace, with no hard cap behind it", Fix: "run as root",
			})
		}
	}
	return description
}
