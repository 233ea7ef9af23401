// Package volume makes the file system that holds one workspace, with hard
// quotas on bytes and inodes. It is the only package that knows a volume's host
// path: everything else gets descriptors.
//
// A volume is ext4 on a loop device or, without root, a tmpfs. The sandbox sees
// one subdirectory of it. The node's private mount namespace holds the mount,
// and the ext4 image has no name, so a killed node leaves no data behind.
package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/workspace"
)

// The directories of a volume.
const (
	workspaceDirectory = "workspace"
	stateDirectory     = "state"
)

// Quota is what a workspace may hold.
type Quota struct {
	Bytes  int64
	Inodes int64
}

// Backend is a kind of file system for volumes.
type Backend interface {
	// mount mounts a file system with room for the quota and a little more.
	mount(target string, quota Quota) (backing, error)
	fmt.Stringer
}

// backing is what lies under a mounted volume.
type backing interface {
	// trim takes away the room beyond the quota.
	trim(mountPoint string, quota Quota) error
	// starved reports whether the host can no longer hold what the volume holds.
	starved(usage *unix.Statfs_t) (bool, error)
	close() error
}

// Volume is a mounted workspace.
type Volume struct {
	*workspace.Workspace

	mountPoint string
	quota      Quota
	backing    backing
	identity   fs.FileInfo
	reused     bool
}

// Create mounts a new volume under the parent directory. The owner is the uid
// and gid of the sandbox's user.
func Create(backend Backend, parent string, quota Quota, owner int) (_ *Volume, err error) {
	v := &Volume{quota: quota}
	if v.mountPoint, err = os.MkdirTemp(parent, "volume-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, v.Erase())
		}
	}()
	if v.backing, err = backend.mount(v.mountPoint, quota); err != nil {
		return nil, err
	}
	if err := v.openWorkspace(owner); err != nil {
		return nil, err
	}
	if err := v.backing.trim(v.mountPoint, quota); err != nil {
		return nil, fmt.Errorf("setting the quota: %w", err)
	}
	return v, nil
}

func (v *Volume) workspacePath() string { return filepath.Join(v.mountPoint, workspaceDirectory) }

func (v *Volume) openWorkspace(owner int) error {
	root, err := makeDirectory(v.workspacePath())
	if err != nil {
		return err
	}
	state, err := makeDirectory(filepath.Join(v.mountPoint, stateDirectory))
	if err == nil {
		v.identity, err = root.Stat()
	}
	if err := errors.Join(err, root.Chown(owner, owner), root.Chmod(0o755)); err != nil {
		root.Close()
		state.Close()
		return err
	}
	v.Workspace, err = workspace.Open(workspace.Config{Root: root, State: state, UID: owner, GID: owner, HashBudget: v.quota.Bytes})
	return err
}

func makeDirectory(path string) (*os.File, error) {
	if err := os.Mkdir(path, 0o700); err != nil {
		return nil, err
	}
	return os.Open(path)
}

// Export returns the workspace as a detached mount, for a runtime to attach
// where it likes.
func (v *Volume) Export() (*os.File, error) {
	fd, err := unix.OpenTree(unix.AT_FDCWD, v.workspacePath(), unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return nil, fmt.Errorf("cloning the workspace's mount: %w", err)
	}
	return os.NewFile(uintptr(fd), "workspace"), nil
}

// Reused says that the volume held a workspace before it was opened.
func (v *Volume) Reused() bool { return v.reused }

// Verify fails if the workspace's device or inode has changed.
func (v *Volume) Verify() error {
	if now, err := os.Lstat(v.workspacePath()); err != nil || !os.SameFile(now, v.identity) {
		return errors.New("the workspace is not the directory that was created")
	}
	return nil
}

// Exhausted lists what the volume has run out of.
func (v *Volume) Exhausted() ([]sandbox.DiskResource, error) {
	usage, err := statfs(v.mountPoint)
	if err != nil {
		return nil, err
	}
	var exhausted []sandbox.DiskResource
	if int64(usage.Bavail)*usage.Bsize <= fullSlackBytes {
		exhausted = append(exhausted, sandbox.DiskBytes)
	}
	if usage.Ffree == 0 {
		exhausted = append(exhausted, sandbox.DiskInodes)
	}
	starved, err := v.backing.starved(usage)
	if starved {
		exhausted = append(exhausted, sandbox.DiskHost)
	}
	return exhausted, err
}

// fullSlackBytes is the free space at which a volume counts as full. ext4
// refuses a write while a few blocks are still free.
const fullSlackBytes = 16 << 10

// Erase unmounts the volume, and with that discards its content. It carries on
// past a failed step, and may be called again.
func (v *Volume) Erase() error {
	var errs []error
	if v.Workspace != nil {
		errs = append(errs, v.Close())
	}
	if v.backing != nil {
		// Detach, as a transfer may still hold a file open.
		err := unix.Unmount(v.mountPoint, unix.MNT_DETACH)
		if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
			errs = append(errs, fmt.Errorf("unmounting the volume: %w", err))
		}
		errs = append(errs, v.backing.close())
		v.backing = nil
	}
	// This also removes the copies of the mount that younger sandboxes'
	// namespaces inherited, which would keep the volume alive.
	if err := os.Remove(v.mountPoint); !errors.Is(err, fs.ErrNotExist) {
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func statfs(path string) (*unix.Statfs_t, error) {
	var usage unix.Statfs_t
	if err := unix.Statfs(path, &usage); err != nil {
		return nil, fmt.Errorf("measuring the volume: %w", err)
	}
	return &usage, nil
}
