//go:build linux

package quotafs

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

const maxOrphans = 1 << 14

// orphans are the nodes that have lost their last name, and that the kernel may
// still use. Each is held open, and charged, until the kernel lets go of it.
type orphans struct {
	pinned map[*node]*descriptor
	// limit keeps a user from taking all of the server's descriptors.
	limit int
	// releasing lets a request that wants room wait for a release under way.
	// It also covers asking the kernel, which itself holds the inode for a moment.
	releasing sync.Mutex
}

// orphan calls change to remove a node's last name. The caller holds mu.
func (fs *fileSystem) orphan(n *node, change func() error) error {
	if len(fs.orphans.pinned) >= fs.orphans.limit {
		return unix.ENFILE
	}
	file, err := fs.descriptors.acquire(n)
	if err != nil {
		return err
	}
	if err := change(); err != nil {
		file.release()
		return err
	}
	fs.orphans.pinned[n] = file
	return nil
}

func (fs *fileSystem) Forget(id, _ uint64) {
	fs.mu.RLock()
	n := fs.tree.nodes[id]
	orphaned := fs.orphans.pinned[n] != nil
	fs.mu.RUnlock()
	if orphaned {
		fs.releaseIfUnused(n)
	}
}

// reclaim releases the orphans whose FORGET is still on its way. The caller holds no lock.
func (fs *fileSystem) reclaim() {
	fs.mu.RLock()
	candidates := slices.Collect(maps.Keys(fs.orphans.pinned))
	fs.mu.RUnlock()
	for _, n := range candidates {
		fs.releaseIfUnused(n)
	}
}

// withRoom repeats an attempt that orphans may have stood in the way of. On NFS
// they even keep a directory from being empty.
func (fs *fileSystem) withRoom(attempt func() error) error {
	err := attempt()
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOTEMPTY) {
		fs.reclaim()
		return attempt()
	}
	return err
}

// releaseIfUnused asks the kernel, and so needs no count of lookups. An orphan
// that the kernel has dropped has no name by which to come back.
func (fs *fileSystem) releaseIfUnused(n *node) {
	fs.orphans.releasing.Lock()
	defer fs.orphans.releasing.Unlock()
	fs.mu.RLock()
	file := fs.orphans.pinned[n]
	fs.mu.RUnlock()
	if file == nil || fs.kernel.holds(n.id) {
		return
	}
	fs.descriptors.drop(n)
	file.release()
	fs.quota.refund(cost{n.blocks(), 1})

	// Only now, so that reclaim finds the orphan for as long as it is charged.
	fs.mu.Lock()
	defer fs.mu.Unlock()
	delete(fs.orphans.pinned, n)
	delete(fs.tree.nodes, n.id)
}
