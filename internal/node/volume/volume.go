// Package volume makes the file system that holds one workspace, with hard
// quotas on bytes and inodes. It is the only package that knows a volume's host
// path: everything else gets descriptors.
//
// A volume is ext4 on a loop device or, without root, a tmpfs. The sandbox sees
// one subdirectory of it. The node's private mount namespace holds the mount,
// and the ext4 image has no name, so a killed node leaves no data behind.
//
// A persistent volume lives in a [Store], as a named image with a journal. Without
// root it is a plain directory, the one kind of volume whose quota is not hard.
// So is any volume that a node without root must show to a daemon.
//
// In a pod, the cluster mounts the volume, and the files sidecar calls [Adopt].
package volume

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
	"github.com/glovebox-sh/glovebox/internal/workspace"
)

// The directories of a volume.
const (
	workspaceDirectory = guestwire.WorkspaceDirectory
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
	// makeKept makes an empty persistent volume at path, and openKept opens one.
	makeKept(path string, quota Quota) error
	openKept(path string) (*os.File, error)
	// mountKept mounts what openKept returned, and owns the file if it succeeds.
	mountKept(target string, file *os.File) (backing, error)
	fmt.Stringer
}

// backing is what lies under a mounted volume.
type backing interface {
	// limit makes the quota hold, once the workspace is open.
	limit(ctx context.Context, v *Volume) error
	exhausted(v *Volume) ([]sandbox.DiskResource, error)
	close() error
}

// Volume is a mounted workspace.
type Volume struct {
	*workspace.Workspace

	mountPoint string
	quota      Quota
	backing    backing
	identity   fs.FileInfo

	persistent, reused bool
	shared, inMemory   bool
	unmounted          bool
}

// Create mounts a new ephemeral volume under the parent directory. The owner is
// the uid and gid of the sandbox's user.
func Create(ctx context.Context, backend Backend, parent string, quota Quota, owner int) (*Volume, error) {
	v := &Volume{quota: quota}
	if err := v.open(ctx, parent, owner, func() (backing, error) { return backend.mount(v.mountPoint, quota) }); err != nil {
		return nil, err
	}
	return v, nil
}

func (v *Volume) open(ctx context.Context, parent string, owner int, mount func() (backing, error)) (err error) {
	if v.mountPoint, err = os.MkdirTemp(parent, "volume-"); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, v.Unmount())
		}
	}()
	if v.backing, err = mount(); err != nil {
		return err
	}
	if err := v.openWorkspace(owner); err != nil {
		return err
	}
	if err := v.backing.limit(ctx, v); err != nil {
		return fmt.Errorf("setting the quota: %w", err)
	}
	if v.reused {
		return v.HandOverHalfMade(ctx)
	}
	return nil
}

func (v *Volume) workspacePath() string { return filepath.Join(v.mountPoint, workspaceDirectory) }

func (v *Volume) openWorkspace(owner int) error {
	root, err := v.openDirectory(workspaceDirectory)
	if err != nil {
		return err
	}
	state, err := v.openDirectory(stateDirectory)
	if err == nil {
		v.identity, err = root.Stat()
	}
	if err := errors.Join(err, root.Chown(owner, owner), root.Chmod(0o755)); err != nil {
		root.Close()
		state.Close()
		return err
	}
	v.Workspace, err = workspace.Open(workspace.Config{
		Root: root, State: state, UID: owner, GID: owner, HashBudget: v.quota.Bytes, Durable: v.persistent,
		Shared: v.shared, InMemory: v.inMemory,
	})
	return err
}

func (v *Volume) openDirectory(name string) (*os.File, error) {
	path := filepath.Join(v.mountPoint, name)
	if !v.reused {
		if err := os.Mkdir(path, 0o700); err != nil {
			return nil, err
		}
	}
	return os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
}

// BeginCommand notes the state of the files.
func (v *Volume) BeginCommand(ctx context.Context, undisturbed bool) error {
	if d, polled := v.backing.(*directory); polled {
		if err := d.beginCommand(ctx, v); err != nil {
			return err
		}
	}
	return v.Workspace.BeginCommand(ctx, undisturbed)
}

// Write implements [sandbox.Workspace].
func (v *Volume) Write(ctx context.Context, name string, from io.Reader, options sandbox.WriteOptions) (sandbox.Transfer, error) {
	if d, polled := v.backing.(*directory); polled {
		if err := d.admitWrite(ctx, v); err != nil {
			return sandbox.Transfer{}, err
		}
	}
	return v.Workspace.Write(ctx, name, from, options)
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
func (v *Volume) Exhausted() ([]sandbox.DiskResource, error) { return v.backing.exhausted(v) }

// Used measures what the workspace takes of its quota.
func (v *Volume) Used(ctx context.Context) (bytes, inodes int64, _ error) {
	if d, walked := v.backing.(*directory); walked {
		usage, err := d.used(ctx, v)
		return usage.Bytes, usage.Inodes, err
	}
	usage, err := statfs(v.mountPoint)
	if err != nil {
		return 0, 0, err
	}
	return v.quota.Bytes - freeBytes(usage), v.quota.Inodes - int64(usage.Ffree), nil
}

// Polled lists the limits that no file system holds the volume to.
func (v *Volume) Polled() (polled []sandbox.DiskResource) {
	d, isDirectory := v.backing.(*directory)
	if !isDirectory {
		return nil
	}
	size, err := statfs(v.mountPoint)
	unknown := err != nil || !d.ownFileSystem
	if unknown || int64(size.Blocks)*size.Bsize > v.quota.Bytes+bookkeepingBytes {
		polled = append(polled, sandbox.DiskBytes)
	}
	if unknown || size.Files > uint64(v.quota.Inodes+bookkeepingInodes) {
		polled = append(polled, sandbox.DiskInodes)
	}
	return polled
}

// usedUp lists what a file system has run out of.
func usedUp(usage *unix.Statfs_t) []sandbox.DiskResource {
	var exhausted []sandbox.DiskResource
	if freeBytes(usage) <= fullSlackBytes {
		exhausted = append(exhausted, sandbox.DiskBytes)
	}
	// A file system reports a total of zero for what it doesn't limit.
	if usage.Files > 0 && usage.Ffree == 0 {
		exhausted = append(exhausted, sandbox.DiskInodes)
	}
	return exhausted
}

func freeBytes(usage *unix.Statfs_t) int64 { return int64(usage.Bavail) * usage.Bsize }

// fullSlackBytes is the free space at which a volume counts as full. ext4
// refuses a write while a few blocks are still free.
const fullSlackBytes = 16 << 10

// Unmount discards the content of an ephemeral volume, and keeps that of a
// persistent one. It carries on past a failed step, and may be called again.
func (v *Volume) Unmount() error {
	var errs []error
	if v.Workspace != nil {
		errs = append(errs, v.Close())
	}
	if v.backing != nil && !v.unmounted {
		// Detach, as a transfer may still hold a file open.
		err := unix.Unmount(v.mountPoint, unix.MNT_DETACH)
		if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
			errs = append(errs, fmt.Errorf("unmounting the volume: %w", err))
		}
		errs = append(errs, v.backing.close())
		v.unmounted = true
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
