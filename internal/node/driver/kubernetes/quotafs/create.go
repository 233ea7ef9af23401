//go:build linux

package quotafs

import (
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// A blueprint describes a file to make.
type blueprint struct {
	name string
	// mode has the file's kind, and permissions that the kernel has already masked.
	mode uint32
	// target is a link's.
	target string
}

func (fs *fileSystem) Create(_ <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	status := fs.create(&in.InHeader, blueprint{name: name, mode: unix.S_IFREG | in.Mode&permissionBits}, &out.EntryOut)
	if status.Ok() {
		out.OpenOut = fs.open(out.NodeId, in.Flags)
	}
	return status
}

func (fs *fileSystem) Mkdir(_ <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	return fs.create(&in.InHeader, blueprint{name: name, mode: unix.S_IFDIR | in.Mode&permissionBits}, out)
}

func (fs *fileSystem) Symlink(_ <-chan struct{}, in *fuse.InHeader, target, name string, out *fuse.EntryOut) fuse.Status {
	return fs.create(in, blueprint{name: name, mode: unix.S_IFLNK, target: target}, out)
}

func (fs *fileSystem) Mknod(_ <-chan struct{}, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	switch in.Mode & unix.S_IFMT {
	case unix.S_IFREG, unix.S_IFIFO, unix.S_IFSOCK:
		return fs.create(&in.InHeader, blueprint{name: name, mode: in.Mode}, out)
	}
	return fuse.EPERM
}

func (fs *fileSystem) Link(_ <-chan struct{}, in *fuse.LinkIn, name string, out *fuse.EntryOut) fuse.Status {
	return fs.changeNames(func() error {
		n, file, err := fs.acquire(in.Oldnodeid)
		if err != nil {
			return err
		}
		defer file.release()
		if n.exempt {
			return unix.EPERM
		} else if n.names == nil {
			return unix.ENOENT
		}
		parent, directory, err := fs.acquire(in.NodeId)
		if err != nil {
			return err
		}
		defer directory.release()
		err = fs.quota.spend(cost{growthOf(parent, nameBytes(name)), 1}, func() error {
			return unix.Linkat(unix.AT_FDCWD, pathOf(file.fd), directory.fd, name, unix.AT_SYMLINK_FOLLOW)
		})
		if err != nil {
			return err
		}
		fs.tree.addName(place{parent, name}, n)
		return fs.describe(n, out)
	})
}

// growthOf returns the charge for more bytes of names in a directory.
func growthOf(parent *node, more int64) int64 {
	if parent.exempt {
		return 0
	}
	return parent.directory.growth(more)
}

func (fs *fileSystem) create(in *fuse.InHeader, b blueprint, out *fuse.EntryOut) fuse.Status {
	return fs.changeNames(func() error {
		parent, directory, err := fs.acquire(in.NodeId)
		if err != nil {
			return err
		}
		defer directory.release()
		at, payer := place{parent, b.name}, fs.quota
		if fs.tree.exempts(at, b.kind()) {
			payer = fs.unlimited
		}
		return payer.spend(cost{b.blocks() + growthOf(parent, nameBytes(b.name)), 1}, func() error {
			var stat unix.Stat_t
			fd, err := b.build(directory.fd, in.Owner, &stat)
			if err != nil {
				return err
			}
			n := fs.tree.addNode(at, &stat)
			fs.descriptors.adopt(n, fd).release()
			*out = entryOf(n, &stat)
			return nil
		})
	})
}

func (b blueprint) kind() uint32 { return b.mode & unix.S_IFMT }

func (b blueprint) blocks() int64 {
	if b.kind() == unix.S_IFDIR {
		return 1
	}
	return linkBlocks(int64(len(b.target)))
}

// build makes the file and opens it, or leaves nothing behind.
func (b blueprint) build(parent int, owner fuse.Owner, stat *unix.Stat_t) (fd int, err error) {
	switch b.kind() {
	case unix.S_IFREG:
		fd, err = openBeneath(parent, b.name, flagsFor(unix.S_IFREG)|unix.O_CREAT|unix.O_EXCL)
	case unix.S_IFDIR:
		err = unix.Mkdirat(parent, b.name, 0o700)
	case unix.S_IFLNK:
		err = unix.Symlinkat(b.target, parent, b.name)
	default:
		err = unix.Mknodat(parent, b.name, b.kind()|0o600, 0)
	}
	if err != nil {
		return -1, err
	}
	if b.kind() != unix.S_IFREG {
		fd, err = openBeneath(parent, b.name, flagsFor(b.kind()))
	}
	if err == nil {
		if err = b.handOver(parent, fd, owner, stat); err == nil {
			return fd, nil
		}
		unix.Close(fd)
	}
	_ = unlink(parent, b.name, b.kind()) // The first error says more.
	return -1, err
}

// handOver gives a new file to its maker, and to the group that Linux would.
func (b blueprint) handOver(parent, fd int, owner fuse.Owner, stat *unix.Stat_t) error {
	if err := unix.Fstat(parent, stat); err != nil {
		return err
	}
	mode := b.mode & permissionBits
	if stat.Mode&unix.S_ISGID != 0 {
		if owner.Gid = stat.Gid; b.kind() == unix.S_IFDIR {
			mode |= unix.S_ISGID
		}
	}
	if err := unix.Fchownat(fd, "", int(owner.Uid), int(owner.Gid), unix.AT_EMPTY_PATH); err != nil {
		return err
	}
	if b.kind() != unix.S_IFLNK {
		if err := setMode(fd, b.kind(), mode); err != nil {
			return err
		}
	}
	return unix.Fstat(fd, stat)
}
