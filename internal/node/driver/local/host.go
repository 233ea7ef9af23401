// Package local holds what the drivers that run on the node's own machine share:
// a sandbox's image, directory, cgroup and volume, and the processes that run it.
// Start at [Open].
package local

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

// Config is what a driver needs from its node.
type Config struct {
	// Programs is the directory that holds Glovebox's programs.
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

// Host is this machine, which a node's drivers share.
type Host struct {
	Config
	// User is the uid and gid of commands, which own the workspace.
	User int

	volumes volume.Backend
	// polled says that even an ephemeral volume has no hard quota.
	polled bool
	// store is nil on a node that keeps no persistent volumes.
	store *volume.Store
}

// sandboxUser is the uid and gid of commands on a node with root.
const sandboxUser = 1000

// Open checks that the machine can hold workspaces.
func Open(config Config) (h *Host, err error) {
	h = &Host{Config: config, volumes: volume.InMemory(config.DiskFloorBytes)}
	var disk unix.Statfs_t
	if err := unix.Statfs(config.Directory, &disk); err == nil && disk.Flags&unix.ST_NOEXEC != 0 {
		return nil, errors.New("the data directory is on a file system mounted noexec, from which no image can run; name another with --data-dir")
	}
	if config.HostRoot {
		if h.volumes, err = volume.OnDisk(config.DiskFloorBytes); err != nil {
			return nil, err
		}
		h.User = sandboxUser
	}
	if config.Volumes != "" {
		h.store, err = volume.OpenStore(h.volumes, config.Volumes)
	}
	return h, err
}

// ForDaemon returns the host as a driver needs it whose sandboxes another service
// starts: the cgroups are that service's, and it must be able to reach the volumes.
func (h *Host) ForDaemon() *Host {
	shared := *h
	if shared.Cgroups = nil; !h.HostRoot {
		shared.volumes, shared.polled = volume.InDirectory(h.DiskFloorBytes), true
	}
	return &shared
}

// Program returns the path of one of Glovebox's own programs.
func (h *Host) Program(name string) (string, error) {
	path := filepath.Join(h.Programs, name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("can't find %s beside glovebox-node; install all four programs in one directory", name)
	}
	return path, nil
}

var errNoVolumes = sandbox.ErrRejected.Errorf("this node keeps no persistent workspaces; use an ephemeral one, or `glovebox serve`")

// DeleteVolume implements a part of [driver.Driver].
func (h *Host) DeleteVolume(volumeID string) error {
	if h.store == nil {
		return errNoVolumes
	}
	return h.store.Delete(volumeID)
}

// memoryBytesPerInode is the kernel's cost of one file in a tmpfs.
const memoryBytesPerInode = 1 << 10

// WithWorkspace adds what a workspace takes to a machine's own footprint.
func (h *Host) WithWorkspace(footprint driver.Footprint, limits sandbox.Limits) driver.Footprint {
	if h.HostRoot || h.polled {
		footprint.DiskBytes += int64(limits.WorkspaceBytes)
	} else {
		footprint.MemoryBytes += int64(limits.WorkspaceBytes) + limits.InodesMax*memoryBytesPerInode
	}
	return footprint
}

// WholeCores returns the number of CPUs that a sandbox's quota needs.
func WholeCores(limits sandbox.Limits) int64 { return (limits.CPUMillicores + 999) / 1000 }

// Describe says what the host enforces for a mechanism whose processes are in a [Plot]'s cgroup.
func (h *Host) Describe(mechanism sandbox.Mechanism) sandbox.Description {
	cgroups, fix := "version 1", "run as root"
	if h.Cgroups.Unified() {
		cgroups, fix = "version 2", "run as root, or under `systemd-run --user --scope -p Delegate=yes`"
	}
	user := "uid 1000, without capabilities"
	if h.HostRoot {
		fix = "mount the cpu, memory and pids cgroup controllers writable"
	} else {
		user = "uid 0 without capabilities, as only one id is mapped without root"
	}
	description := sandbox.Description{
		Mechanism: mechanism,
		Rootless:  !h.HostRoot,
		Facts: []sandbox.Fact{
			{Subject: "commands run as", Detail: user},
			{Subject: "cgroups", Detail: cgroups},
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
		if !h.Cgroups.Has(gap.controller) {
			description.Gaps = append(description.Gaps, sandbox.Gap{Limit: gap.limit, Effect: gap.effect, Fix: fix})
		}
	}
	return h.DescribeWorkspace(description)
}

// DescribeWorkspace adds what is to be said of the volumes.
func (h *Host) DescribeWorkspace(description sandbox.Description) sandbox.Description {
	description.Facts = append(description.Facts, sandbox.Fact{Subject: "workspace", Detail: h.volumes.String()})
	effect := "metered in a persistent workspace, with no hard cap behind it"
	if h.polled {
		effect = "metered, with no hard cap behind it"
	} else if h.store == nil || h.HostRoot {
		return description
	}
	for _, limit := range []string{"workspace_bytes", "inodes_max"} {
		description.Gaps = append(description.Gaps, sandbox.Gap{Limit: limit, Effect: effect, Fix: "run as root"})
	}
	return description
}
