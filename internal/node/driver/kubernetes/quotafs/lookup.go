//go:build linux

package quotafs

import (
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

func (fs *fileSystem) Lookup(_ <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	if len(name) > unix.NAME_MAX {
		return statusOf(unix.ENAMETOOLONG)
	}
	fs.mu.RLock()
	defer fs.mu.RUnlock()
	parent, err := fs.tree.node(in.NodeId)
	if err != nil {
		return statusOf(err)
	}
	e := fs.tree.entries[place{parent, name}]
	if e == nil {
		// Unlike ENOENT, an entry without a node is cached.
		out.EntryValid = cacheSeconds
		return fuse.OK
	}
	return statusOf(fs.describe(e.node, out))
}

// describe fills in an entry for a node. The caller holds mu.
func (fs *fileSystem) describe(n *node, out *fuse.EntryOut) error {
	var stat unix.Stat_t
	if err := fs.stat(n, &stat); err != nil {
		return err
	}
	*out = entryOf(n, &stat)
	return nil
}

func entryOf(n *node, stat *unix.Stat_t) fuse.EntryOut {
	return fuse.EntryOut{NodeId: n.id, EntryValid: cacheSeconds, AttrValid: cacheSeconds, Attr: attributesOf(stat)}
}

func (fs *fileSystem) Readlink(_ <-chan struct{}, in *fuse.InHeader) (target []byte, _ fuse.Status) {
	err := fs.withFile(in.NodeId, func(_ *node, fd int) error {
		buffer := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(fd, "", buffer)
		target = buffer[:max(0, n)]
		return err
	})
	return target, statusOf(err)
}

func (fs *fileSystem) ReadDir(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return fs.list(in, func(listed fuse.DirEntry, _ *node) bool { return out.AddDirEntry(listed) })
}

func (fs *fileSystem) ReadDirPlus(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return fs.list(in, func(listed fuse.DirEntry, n *node) bool {
		described := out.AddDirLookupEntry(listed)
		if described != nil && n != nil {
			_ = fs.describe(n, described) // The kernel looks up an entry that is left blank.
		}
		return described != nil
	})
}

// list calls add until it returns false. The node is nil for "." and "..".
func (fs *fileSystem) list(in *fuse.ReadIn, add func(fuse.DirEntry, *node) bool) fuse.Status {
	fs.mu.RLock()
	defer fs.mu.RUnlock()
	n, err := fs.tree.node(in.NodeId)
	if err != nil {
		return statusOf(err)
	}
	parent := n
	if n.names != nil {
		parent = n.names.parent
	}
	for _, dots := range []fuse.DirEntry{
		{Name: ".", Mode: unix.S_IFDIR, Ino: n.inode, Off: offsetOfDot},
		{Name: "..", Mode: unix.S_IFDIR, Ino: parent.inode, Off: offsetOfDotDot},
	} {
		if in.Offset < dots.Off && !add(dots, nil) {
			return fuse.OK
		}
	}
	for e := range n.directory.after(in.Offset) {
		if !add(fuse.DirEntry{Name: e.name, Mode: e.node.kind, Ino: e.node.inode, Off: e.offset}, e.node) {
			break
		}
	}
	return fuse.OK
}
