// Package pod turns the container that a cluster made into a sandbox, with what a
// pod's spec can't say: a network of loopback alone, no other writable mounts,
// and cgroups that the guest may write. It changes only the container's own
// namespaces, so it is safe on a kernel that others share.
package pod

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/guest/loopback"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// ErrUnprivileged says that the container may make no namespace, and is as it was.
var ErrUnprivileged = errors.New("the container may not make a network namespace")

// OnGVisor reports whether the kernel is gVisor's, and so the pod's alone.
func OnGVisor() bool {
	var system unix.Utsname
	return unix.Uname(&system) == nil && strings.HasSuffix(unix.ByteSliceToString(system.Release[:]), "-gvisor")
}

// Isolate moves the calling thread, which must be locked, to new namespaces.
func Isolate(scratch map[string]string) error {
	if OnGVisor() {
		// While the sidecar can still be reached.
		if err := lendVolume(); err != nil {
			return fmt.Errorf("sharing the volume: %w", err)
		}
	}
	if err := unix.Unshare(unix.CLONE_NEWNET); errors.Is(err, unix.EPERM) {
		return ErrUnprivileged
	} else if err != nil {
		return fmt.Errorf("making a network namespace: %w", err)
	}
	for _, step := range []struct {
		doing string
		do    func() error
	}{
		{"starting loopback", loopback.Up},
		{"mounting a tmpfs", func() error { return mountScratch(scratch) }},
		{"covering /etc", coverEtc},
		{"covering /home", coverHome},
		{"making mounts read-only", sealByRemount},
		{"taking the container's cgroup", takeCgroup},
	} {
		if err := step.do(); err != nil {
			return fmt.Errorf("%s: %w", step.doing, err)
		}
	}
	return nil
}

func mountScratch(options map[string]string) (err error) {
	for path := range options {
		err = errors.Join(err, unix.Mount("tmpfs", path, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, options[path]))
	}
	return err
}

func lendVolume() error {
	workspace := filepath.Join(guestwire.VolumeDirectory, guestwire.WorkspaceDirectory)
	if err := errors.Join(os.Chmod(guestwire.VolumeDirectory, 0o700), unix.Mount(workspace, "/workspace", "", unix.MS_BIND, "")); err != nil {
		return err
	}
	volume, err := os.Open(guestwire.VolumeDirectory)
	if err != nil {
		return err
	}
	defer volume.Close()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: guestwire.VolumeSocket})
	if err != nil {
		return err
	}
	defer listener.Close()
	conn, err := listener.AcceptUnix()
	if err != nil {
		return err
	}
	defer conn.Close()
	_, _, err = conn.WriteMsgUnix([]byte{0}, unix.UnixRights(int(volume.Fd())), nil)
	return err
}
