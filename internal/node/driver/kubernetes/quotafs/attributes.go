//go:build linux

package quotafs

import (
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

const permissionBits = 0o7777

// stat spares itself opening a node that has a name. The caller holds mu.
func (fs *fileSystem) stat(n *node, stat *unix.Stat_t) error {
	at := place{parent: n}
	if n.names != nil {
		at = n.names.place
	}
	base, err := fs.descriptors.acquire(at.parent)
	if err != nil {
		return err
	}
	defer base.release()
	if err := unix.Fstatat(base.fd, at.name, stat, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH); err != nil {
		return err
	}
	if n.names != nil && !n.is(stat) {
		return unix.ESTALE
	}
	return nil
}

func attributesOf(stat *unix.Stat_t) fuse.Attr {
	return fuse.Attr{
		Ino: stat.Ino, Mode: stat.Mode, Nlink: uint32(stat.Nlink), Uid: stat.Uid, Gid: stat.Gid,
		Size: uint64(stat.Size), Blocks: uint64(stat.Blocks), Blksize: blockBytes,
		Atime: uint64(stat.Atim.Sec), Atimensec: uint32(stat.Atim.Nsec),
		Mtime: uint64(stat.Mtim.Sec), Mtimensec: uint32(stat.Mtim.Nsec),
		Ctime: uint64(stat.Ctim.Sec), Ctimensec: uint32(stat.Ctim.Nsec),
	}
}

func (fs *fileSystem) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	fs.mu.RLock()
	defer fs.mu.RUnlock()
	var stat unix.Stat_t
	n, err := fs.tree.node(in.NodeId)
	if err == nil {
		err = fs.stat(n, &stat)
	}
	*out = fuse.AttrOut{AttrValid: cacheSeconds, Attr: attributesOf(&stat)}
	return statusOf(err)
}

func (fs *fileSystem) SetAttr(_ <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	return statusOf(fs.withFile(in.NodeId, func(n *node, fd int) error {
		if fs.isState(n) {
			fs.mappings.writeBack(fs.kernel)
		}
		if size, ok := in.GetSize(); ok {
			if err := fs.withRoom(func() error { return fs.truncate(n, fd, size) }); err != nil {
				return err
			}
		}
		if err := fs.setAccess(n, fd, in); err != nil {
			return err
		}
		if err := setTimes(fd, in); err != nil {
			return err
		}
		var stat unix.Stat_t
		err := unix.Fstat(fd, &stat)
		*out = fuse.AttrOut{AttrValid: cacheSeconds, Attr: attributesOf(&stat)}
		return err
	}))
}

func (fs *fileSystem) setAccess(n *node, fd int, in *fuse.SetAttrIn) error {
	if in.Valid&(fuse.FATTR_UID|fuse.FATTR_GID) != 0 {
		// One that isn't given is -1, which leaves it alone.
		uid, _ := in.GetUID()
		gid, _ := in.GetGID()
		if err := unix.Fchownat(fd, "", int(uid), int(gid), unix.AT_EMPTY_PATH); err != nil {
			return err
		}
	}
	if mode, ok := in.GetMode(); ok {
		return setMode(fd, n.kind, mode)
	}
	if in.Valid&fuse.FATTR_KILL_SUIDGID != 0 && n.kind == unix.S_IFREG {
		return fs.dropSetID(n, fd)
	}
	return nil
}

func setMode(fd int, kind, mode uint32) error {
	switch kind {
	case unix.S_IFREG, unix.S_IFDIR:
		return unix.Fchmod(fd, mode)
	case unix.S_IFLNK:
		return unix.EOPNOTSUPP
	}
	return unix.Chmod(pathOf(fd), mode)
}

// dropSetID does what the backing file system would have done, had the user and
// not root changed the file.
func (fs *fileSystem) dropSetID(n *node, fd int) error {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	dropped := uint32(unix.S_ISUID)
	if stat.Mode&unix.S_IXGRP != 0 {
		dropped |= unix.S_ISGID
	}
	if stat.Mode&dropped == 0 {
		return nil
	}
	defer fs.kernel.expire(n.id)
	return unix.Fchmod(fd, stat.Mode&permissionBits&^dropped)
}

func setTimes(fd int, in *fuse.SetAttrIn) error {
	if in.Valid&(fuse.FATTR_ATIME|fuse.FATTR_MTIME) == 0 {
		return nil
	}
	timeOf := func(given, now uint32, seconds uint64, nanoseconds uint32) unix.Timespec {
		switch {
		case in.Valid&given == 0:
			return unix.Timespec{Nsec: unix.UTIME_OMIT}
		case in.Valid&now != 0:
			return unix.Timespec{Nsec: unix.UTIME_NOW}
		}
		return unix.Timespec{Sec: int64(seconds), Nsec: int64(nanoseconds)}
	}
	return unix.UtimesNanoAt(fd, "", []unix.Timespec{
		timeOf(fuse.FATTR_ATIME, fuse.FATTR_ATIME_NOW, in.Atime, in.Atimensec),
		timeOf(fuse.FATTR_MTIME, fuse.FATTR_MTIME_NOW, in.Mtime, in.Mtimensec),
	}, unix.AT_EMPTY_PATH)
}
