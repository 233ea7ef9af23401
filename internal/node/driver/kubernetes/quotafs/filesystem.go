//go:build linux

package quotafs

import (
	"context"
	"errors"
	"math"
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

const fileSystemName = "quotafs"

// cacheSeconds is how long the kernel may keep entries and attributes. Every
// change passes through it, so they never go stale.
const cacheSeconds = 24 * 60 * 60

// fileSystem answers the kernel's requests. The kernel checks permissions, keeps
// locks, and does without the requests that get ENOSYS: copy_file_range becomes
// reads and writes, and every ioctl fails.
//
// Locks are taken in this order: orphans.releasing, mu, a node's mu, and then any one other.
type fileSystem struct {
	fuse.RawFileSystem
	kernel *connection

	// mu guards tree and orphans.pinned. It is held across each call that gives a
	// name to the backing file system, so that the name means what the tree says.
	mu      sync.RWMutex
	tree    *tree
	orphans orphans

	descriptors *descriptors
	mappings    mappings
	// quota is charged for all but the exempt nodes, which unlimited is.
	quota, unlimited *ledger
	// keepsHoles is false where a hole in a file may take room. Files are then charged by size.
	keepsHoles bool
}

func openFileSystem(ctx context.Context, backing string, quota Quota) (*fileSystem, error) {
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return nil, err
	}
	root, err := unix.Open(backing, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	fs := &fileSystem{
		RawFileSystem: fuse.NewDefaultRawFileSystem(),
		tree:          newTree(),
		orphans:       orphans{pinned: map[*node]*descriptor{}, limit: int(min(files.Cur/2, maxOrphans))},
		mappings:      mappings{opens: map[uint64]int{}},
		quota:         &ledger{limit: cost{quota.Bytes / blockBytes, quota.Inodes}},
		unlimited:     &ledger{limit: cost{math.MaxInt64, math.MaxInt64}},
		keepsHoles:    keepsHoles(root),
	}
	fs.descriptors = newDescriptors(fs.tree.root, root, int(min(files.Cur/4, maxIdleDescriptors)))
	if err := fs.measure(ctx); err != nil {
		fs.descriptors.close()
		return nil, err
	}
	return fs, nil
}

func (fs *fileSystem) String() string { return fileSystemName }

func (fs *fileSystem) ledgerOf(n *node) *ledger {
	if n.exempt {
		return fs.unlimited
	}
	return fs.quota
}

// withFile calls use with a node's descriptor, and with no lock held.
func (fs *fileSystem) withFile(id uint64, use func(n *node, fd int) error) error {
	fs.mu.RLock()
	n, file, err := fs.acquire(id)
	fs.mu.RUnlock()
	if err != nil {
		return err
	}
	defer file.release()
	return use(n, file.fd)
}

// acquire returns a node and its descriptor. The caller holds mu.
func (fs *fileSystem) acquire(id uint64) (*node, *descriptor, error) {
	n, err := fs.tree.node(id)
	if err != nil {
		return nil, nil, err
	}
	file, err := fs.descriptors.acquire(n)
	return n, file, err
}

// changeNames calls change with mu held, and perhaps again, as [fileSystem.withRoom] does.
func (fs *fileSystem) changeNames(change func() error) fuse.Status {
	return statusOf(fs.withRoom(func() error {
		fs.mu.Lock()
		defer fs.mu.Unlock()
		return change()
	}))
}

func (fs *fileSystem) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	fs.reclaim()
	limit, free := fs.quota.limit, fs.quota.free()
	*out = fuse.StatfsOut{
		Blocks: uint64(limit.blocks), Bfree: uint64(free.blocks), Bavail: uint64(free.blocks),
		Files: uint64(limit.inodes), Ffree: uint64(free.inodes),
		Bsize: blockBytes, Frsize: blockBytes, NameLen: unix.NAME_MAX,
	}
	return fuse.OK
}

func statusOf(err error) fuse.Status {
	if err == nil {
		return fuse.OK
	}
	// The kernel would take ENOSYS to mean that it need never ask again.
	if errno, ok := errors.AsType[unix.Errno](err); ok && errno != unix.ENOSYS {
		return fuse.Status(errno)
	}
	return fuse.EIO
}

// uninterrupted repeats a call that one of Go's own signals cut short, as they
// can on a network file system.
func uninterrupted(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}
