//go:build linux

package quotafs

import (
	"sync"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// A node is a file of any kind.
type node struct {
	// id is the kernel's name for the node, and is never used again.
	id uint64
	// inode is its number on the backing file system.
	inode uint64
	// kind is the S_IFMT part of its mode.
	kind   uint32
	exempt bool

	// names heads a list of its hard links. The root has none, nor has an orphan.
	names     *entry
	directory *directory

	// mu guards the fields below, and is held across the calls that they account for.
	mu         sync.Mutex
	extents    extents
	xattrBytes uint64
}

// is reports whether stat describes this node.
func (n *node) is(stat *unix.Stat_t) bool {
	return stat.Ino == n.inode && stat.Mode&unix.S_IFMT == n.kind
}

// blocks is all that the node is charged for, apart from its names.
func (n *node) blocks() int64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	total := n.extents.blocks() + int64(blocksFor(n.xattrBytes))
	if n.directory != nil {
		total += n.directory.blocks
	}
	return total
}

// A place is where an entry is, or could be.
type place struct {
	parent *node
	name   string
}

// An entry is one name of a node.
type entry struct {
	place
	node *node
	// offset is its position in its parent's listing.
	offset uint64
	// previous and next are other names of the same node.
	previous, next *entry
}

// A tree mirrors the names in the backing directory.
type tree struct {
	root *node
	// state is the directory of that name, if there is one.
	state  *node
	nodes  map[uint64]*node
	lastID uint64
	// entries serves every directory: maps of their own would each stay at their largest.
	entries map[place]*entry
}

func newTree() *tree {
	root := &node{id: fuse.FUSE_ROOT_ID, kind: unix.S_IFDIR, exempt: true, directory: newDirectory()}
	return &tree{root: root, nodes: map[uint64]*node{root.id: root}, lastID: root.id, entries: map[place]*entry{}}
}

func (t *tree) node(id uint64) (*node, error) {
	if n := t.nodes[id]; n != nil {
		return n, nil
	}
	return nil, unix.ESTALE
}

// exempts reports whether a file of this kind, at this place, is free of charge.
func (t *tree) exempts(at place, kind uint32) bool {
	switch at {
	case place{t.root, "workspace"}, place{t.root, "state"}:
		return kind == unix.S_IFDIR
	case place{t.state, "provenance"}:
		return kind == unix.S_IFREG
	}
	return false
}

// maxInlineTarget is the longest target that ext4 keeps in a link's inode.
const maxInlineTarget = 59

// linkBlocks is the charge for a link's target.
func linkBlocks(targetBytes int64) int64 {
	if targetBytes > maxInlineTarget {
		return 1
	}
	return 0
}

// addNode adds a file that the tree didn't have, as if it were empty.
func (t *tree) addNode(at place, stat *unix.Stat_t) *node {
	t.lastID++
	n := &node{id: t.lastID, inode: stat.Ino, kind: stat.Mode & unix.S_IFMT}
	n.exempt = t.exempts(at, n.kind)
	switch n.kind {
	case unix.S_IFDIR:
		n.directory = newDirectory()
		if n.exempt && at.name == "state" {
			t.state = n
		}
	case unix.S_IFLNK:
		n.extents.add(span{0, uint64(linkBlocks(stat.Size))})
	}
	t.nodes[n.id] = n
	t.addName(at, n)
	return n
}

func (t *tree) addName(at place, n *node) {
	e := &entry{place: at}
	t.entries[at] = e
	at.parent.directory.add(e)
	e.point(n)
}

func (t *tree) removeName(e *entry) {
	delete(t.entries, e.place)
	e.parent.directory.remove(e)
	e.point(nil)
}

// point makes the entry a name of n, or of nothing.
func (e *entry) point(n *node) {
	if e.previous != nil {
		e.previous.next = e.next
	} else if e.node != nil {
		e.node.names = e.next
	}
	if e.next != nil {
		e.next.previous = e.previous
	}
	e.node, e.previous, e.next = n, nil, nil
	if n == nil {
		return
	}
	if e.next, n.names = n.names, e; e.next != nil {
		e.next.previous = e
	}
}

func (e *entry) isOnlyName() bool { return e.previous == nil && e.next == nil }
