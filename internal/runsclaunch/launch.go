// Package runsclaunch is the contract between the gvisor driver and glovebox-runsc.
//
// The driver starts glovebox-runsc under the name [Name], in new mount, PID and
// network namespaces, with the bundle as its working directory. [Prepare] then
// makes the mounts that can only be made from inside, before runsc proper runs.
package runsclaunch

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Name is the argv[0] that makes glovebox-runsc call [Prepare].
const Name = "glovebox-sandbox"

// What the driver puts in the bundle directory.
const (
	// WorkspaceDirectory and StateDirectory are empty mount points.
	WorkspaceDirectory = "workspace"
	StateDirectory     = "state"
	// MemInfoFile takes the place of /proc/meminfo, from which runsc takes the
	// memory size that it shows to the sandbox.
	MemInfoFile = "meminfo"
)

// The descriptors that glovebox-runsc inherits.
const (
	FromNodeFD = 3
	ToNodeFD   = 4
	// HandoverFD is the receiving end of a [Handover].
	HandoverFD = 5
	// GuestFD is the guest program. The number is high on purpose: the Sentry
	// needs a table of 256 descriptors, and inherits ours. Growing one once Go
	// has started its threads waits for an RCU grace period, of 10 ms or more.
	GuestFD = 255
)

// Prepare makes the mounts that runsc expects. They end with the namespace, so
// there is nothing to undo.
func Prepare() error {
	const plain = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making mounts private: %w", err)
	}
	if err := unix.Mount("tmpfs", StateDirectory, "tmpfs", plain, "size=4m,mode=700"); err != nil {
		return fmt.Errorf("mounting the state directory: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", plain, ""); err != nil {
		return fmt.Errorf("mounting /proc: %w; without root, that needs a /proc with nothing mounted over it, which containers lack", err)
	}
	if err := unix.Mount(MemInfoFile, "/proc/meminfo", "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("covering /proc/meminfo: %w", err)
	}
	workspace, err := receiveWorkspace()
	if err == nil {
		defer unix.Close(workspace)
		err = unix.MoveMount(workspace, "", unix.AT_FDCWD, WorkspaceDirectory, unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	if err != nil {
		return fmt.Errorf("attaching the workspace: %w", err)
	}
	return nil
}
