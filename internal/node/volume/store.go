package volume

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/durable"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// scratchPrefix begins the name of a volume that is being made, grown or deleted.
const scratchPrefix = "scratch-"

// Store is a directory of persistent volumes, each named by the SHA-256 of its
// id. A volume gets that name only once it is whole.
type Store struct {
	backend   Backend
	directory string
}

// OpenStore clears away what a killed node left half made or half deleted. The
// directory must exist, and be the caller's alone.
func OpenStore(backend Backend, directory string) (*Store, error) {
	entries, err := os.ReadDir(directory)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), scratchPrefix) {
			_ = os.RemoveAll(filepath.Join(directory, entry.Name())) // It only takes room, and the next node tries again.
		}
	}
	// The directory itself may be new.
	if err := durable.Sync(filepath.Dir(directory)); err != nil {
		return nil, err
	}
	return &Store{backend: backend, directory: directory}, nil
}

func (s *Store) path(id string) (string, error) {
	if err := sandbox.ValidateVolumeID(id); err != nil {
		return "", err
	}
	sum := sha256.Sum256([]byte(id))
	return filepath.Join(s.directory, hex.EncodeToString(sum[:])), nil
}

func (s *Store) scratch() string { return filepath.Join(s.directory, scratchPrefix+rand.Text()) }

// Mount is [Create] for a persistent volume, which it makes at first use. It
// waits for as long as the volume is mounted elsewhere.
func (s *Store) Mount(ctx context.Context, id, parent string, quota Quota, owner int) (_ *Volume, err error) {
	path, err := s.path(id)
	if err != nil {
		return nil, err
	}
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return s.reopen(ctx, path, parent, quota, owner)
	}
	v := &Volume{quota: quota, persistent: true}
	scratch := s.scratch()
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(scratch))
		}
	}()
	if err := s.backend.makeKept(scratch, quota); err != nil {
		return nil, err
	}
	if err := s.open(ctx, v, scratch, parent, owner); err != nil {
		return nil, err
	}
	if err := s.publish(v, scratch, path); err != nil {
		return nil, errors.Join(err, v.Unmount())
	}
	return v, nil
}

func (s *Store) reopen(ctx context.Context, path, parent string, quota Quota, owner int) (*Volume, error) {
	for {
		v := &Volume{quota: quota, persistent: true, reused: true}
		err := s.open(ctx, v, path, parent, owner)
		if err == nil {
			return v, nil
		}
		small, ok := errors.AsType[tooSmall](err)
		if !ok {
			return nil, err
		}
		image, err := s.acquire(ctx, path)
		if err != nil {
			return nil, err
		}
		err = s.backend.(ext4).grow(ctx, image, s.scratch(), small.needBytes)
		if err := errors.Join(err, image.Close()); err != nil {
			return nil, err
		}
	}
}

func (s *Store) open(ctx context.Context, v *Volume, path, parent string, owner int) error {
	return v.open(ctx, parent, owner, func() (backing, error) {
		file, err := s.acquire(ctx, path)
		if err != nil {
			return nil, err
		}
		mounted, err := s.backend.mountKept(v.mountPoint, file)
		if err != nil {
			file.Close()
		}
		return mounted, err
	})
}

// acquire opens and locks a volume. Writes to one that has no name on the disk
// would be acknowledged and lost, so it makes sure of the name too.
func (s *Store) acquire(ctx context.Context, path string) (_ *os.File, err error) {
	file, err := s.backend.openKept(path)
	if errors.Is(err, unix.EISDIR) || errors.Is(err, unix.ENOTDIR) {
		return nil, sandbox.ErrRejected.Errorf("a node with root and a node without it can't read each other's persistent workspaces; run the node as the user who made this one")
	} else if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			file.Close()
		}
	}()
	if err := lock(ctx, file); err != nil {
		return nil, err
	}
	opened, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if named, err := os.Lstat(path); err != nil || !os.SameFile(named, opened) {
		return nil, sandbox.ErrConflict.Errorf("the persistent workspace was deleted or replaced while it was being opened; try again")
	}
	return file, durable.Sync(s.directory)
}

const lockInterval = 5 * time.Millisecond

// lock takes a lock that is never released by hand. It belongs to the open file,
// which a loop device holds until its last mount is gone, and so it outlasts a
// killed node for as long as the kernel may write to the image.
func lock(ctx context.Context, file *os.File) error {
	for {
		if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			return os.NewSyscallError("flock", err)
		}
		select {
		case <-ctx.Done():
			return errors.Join(sandbox.ErrUnavailable.Errorf("the persistent workspace is still in use by its last sandbox; try again"), ctx.Err())
		case <-time.After(lockInterval):
		}
	}
}

func (s *Store) publish(v *Volume, scratch, path string) error {
	if err := durable.SyncFileSystem(v.mountPoint); err != nil {
		return err
	}
	if err := unix.Renameat2(unix.AT_FDCWD, scratch, unix.AT_FDCWD, path, unix.RENAME_NOREPLACE); errors.Is(err, unix.EEXIST) {
		return sandbox.ErrConflict.Errorf("another sandbox has just made the persistent workspace; end that one first")
	} else if err != nil {
		return os.NewSyscallError("renameat2", err)
	}
	return durable.Sync(s.directory)
}

// Delete erases a volume, if it exists.
func (s *Store) Delete(id string) error {
	path, err := s.path(id)
	if err != nil {
		return err
	}
	scratch := s.scratch()
	if err := os.Rename(path, scratch); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(durable.Sync(s.directory), os.RemoveAll(scratch))
}
