//go:build linux

package quotafs

import (
	"container/list"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

const maxIdleDescriptors = 512

// descriptors opens nodes, and keeps those open that were used last. A node
// needs no descriptor merely because a user has it open: its name finds it again.
type descriptors struct {
	maxIdle int

	mu   sync.Mutex
	open map[*node]*descriptor
	// idle holds the descriptors without users, the oldest first.
	idle list.List
}

// A descriptor stays open until it is released. It is shared, so its offset
// means nothing. It has O_PATH unless its node is a regular file or a directory.
type descriptor struct {
	fd    int
	node  *node
	owner *descriptors
	users int
	idle  *list.Element
}

func newDescriptors(root *node, fd, maxIdle int) *descriptors {
	c := &descriptors{maxIdle: maxIdle, open: map[*node]*descriptor{}}
	c.adopt(root, fd) // It is never released, so every descent has a start.
	return c
}

// acquire descends from the nearest ancestor that is open. The caller keeps the
// tree from changing.
func (c *descriptors) acquire(n *node) (*descriptor, error) {
	var descent []*node
	current := c.find(n)
	for ; current == nil; current = c.find(n) {
		if n.names == nil {
			return nil, unix.ESTALE
		}
		descent, n = append(descent, n), n.names.parent
	}
	for _, child := range slices.Backward(descent) {
		fd, err := openNode(current.fd, child)
		current.release()
		if err != nil {
			return nil, err
		}
		current = c.adopt(child, fd)
	}
	return current, nil
}

func (c *descriptors) find(n *node) *descriptor {
	c.mu.Lock()
	defer c.mu.Unlock()
	d := c.open[n]
	if d != nil {
		d.use()
	}
	return d
}

// adopt takes ownership of a node's descriptor, and acquires it.
func (c *descriptors) adopt(n *node, fd int) *descriptor {
	c.mu.Lock()
	defer c.mu.Unlock()
	d := &descriptor{fd: fd, node: n, owner: c, users: 1}
	// Of two that were opened at once, the second serves only its opener.
	if c.open[n] == nil {
		c.open[n] = d
	}
	return d
}

// drop has a node's descriptor closed as soon as it has no users.
func (c *descriptors) drop(n *node) {
	if d := c.find(n); d != nil {
		c.mu.Lock()
		delete(c.open, n)
		c.mu.Unlock()
		d.release()
	}
}

func (c *descriptors) close() {
	for _, d := range c.open {
		unix.Close(d.fd)
	}
}

func (d *descriptor) use() {
	if d.users++; d.idle != nil {
		d.owner.idle.Remove(d.idle)
		d.idle = nil
	}
}

func (d *descriptor) release() {
	// Closing can be slow, so it is done without the lock.
	if spare := d.owner.retire(d); spare != nil {
		unix.Close(spare.fd)
	}
}

// retire ends one use of d, and returns the descriptor to close, if any.
func (c *descriptors) retire(d *descriptor) *descriptor {
	c.mu.Lock()
	defer c.mu.Unlock()
	if d.users--; d.users > 0 {
		return nil
	}
	if c.open[d.node] != d {
		return d
	}
	if d.idle = c.idle.PushBack(d); c.idle.Len() <= c.maxIdle {
		return nil
	}
	oldest := c.idle.Remove(c.idle.Front()).(*descriptor)
	delete(c.open, oldest.node)
	return oldest
}

// openNode fails if the node's name has come to mean another file.
func openNode(parent int, n *node) (int, error) {
	fd, err := openBeneath(parent, n.names.name, flagsFor(n.kind))
	if err != nil {
		return -1, err
	}
	var stat unix.Stat_t
	if err = unix.Fstat(fd, &stat); err == nil && !n.is(&stat) {
		err = unix.ESTALE
	}
	if err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func flagsFor(kind uint32) int {
	switch kind {
	case unix.S_IFREG:
		return unix.O_RDWR | unix.O_NONBLOCK | unix.O_NOCTTY
	case unix.S_IFDIR:
		return unix.O_RDONLY | unix.O_DIRECTORY
	}
	return unix.O_PATH
}

// openBeneath follows no link, crosses no mount and stays beneath the directory.
func openBeneath(directory int, name string, flags int) (int, error) {
	how := unix.OpenHow{
		Flags:   uint64(flags | unix.O_NOFOLLOW | unix.O_CLOEXEC),
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
	}
	if flags&unix.O_CREAT != 0 {
		how.Mode = 0o600
	}
	return uninterrupted(func() (int, error) { return unix.Openat2(directory, name, &how) })
}

// pathOf names an open file, for the calls that take no descriptor.
func pathOf(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
