//go:build linux

package quotafs

import (
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

func (fs *fileSystem) Unlink(_ <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return fs.changeNames(func() error { return fs.remove(in.NodeId, name) })
}

func (fs *fileSystem) Rmdir(_ <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return fs.changeNames(func() error { return fs.remove(in.NodeId, name) })
}

func (fs *fileSystem) remove(parentID uint64, name string) error {
	parent, directory, err := fs.acquire(parentID)
	if err != nil {
		return err
	}
	defer directory.release()
	e := fs.tree.entries[place{parent, name}]
	if e == nil {
		return unix.ENOENT
	}
	if err := fs.displace(e, func() error { return unlink(directory.fd, name, e.node.kind) }); err != nil {
		return err
	}
	fs.tree.removeName(e)
	return nil
}

func unlink(parent int, name string, kind uint32) error {
	if kind == unix.S_IFDIR {
		return unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
	}
	return unix.Unlinkat(parent, name, 0)
}

// displace accounts for a change that takes a name from its node. The caller
// holds mu, and then updates the tree.
func (fs *fileSystem) displace(e *entry, change func() error) error {
	n := e.node
	switch {
	case n.exempt:
		return unix.EPERM
	case n.directory != nil && !n.directory.isEmpty():
		return unix.ENOTEMPTY
	case e.isOnlyName():
		return fs.orphan(n, change)
	}
	// NFS would keep the name, under another, for as long as it was open.
	fs.descriptors.drop(n)
	if err := change(); err != nil {
		return err
	}
	fs.quota.refund(cost{inodes: 1})
	return nil
}
