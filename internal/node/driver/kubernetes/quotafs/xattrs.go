//go:build linux

package quotafs

import (
	"errors"
	"strings"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

const (
	// userPrefix marks the only extended attributes that pass through. The other
	// kinds grant rights, or steer the backing file system.
	userPrefix = "user."
	// xattrHeaderBytes allows for what is stored beside a name and a value.
	xattrHeaderBytes = 32
	// maxXattrListBytes is XATTR_LIST_MAX. A longer list can't be read, and so can't be measured.
	maxXattrListBytes = 64 << 10
)

func (fs *fileSystem) GetXAttr(_ <-chan struct{}, in *fuse.InHeader, name string, value []byte) (uint32, fuse.Status) {
	if !strings.HasPrefix(name, userPrefix) {
		return 0, fuse.ENODATA
	}
	var size int
	err := fs.withFile(in.NodeId, func(_ *node, fd int) (err error) {
		size, err = unix.Fgetxattr(fd, name, value)
		return err
	})
	return uint32(max(0, size)), statusOf(err)
}

func (fs *fileSystem) ListXAttr(_ <-chan struct{}, in *fuse.InHeader, buffer []byte) (uint32, fuse.Status) {
	var list []byte
	err := fs.withFile(in.NodeId, func(n *node, fd int) error {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.xattrBytes == 0 {
			return nil
		}
		names, err := listXattrs(fd)
		for _, name := range names {
			list = append(append(list, name...), 0)
		}
		return err
	})
	if err == nil && copy(buffer, list) < len(list) {
		err = unix.ERANGE
	}
	return uint32(len(list)), statusOf(err)
}

func (fs *fileSystem) SetXAttr(_ <-chan struct{}, in *fuse.SetXAttrIn, name string, value []byte) fuse.Status {
	return fs.changeXattr(in.NodeId, name, xattrBytes(name, len(value)), func(fd int) error {
		if size, _ := unix.Flistxattr(fd, nil); size+len(name) >= maxXattrListBytes {
			return unix.ENOSPC
		}
		return unix.Fsetxattr(fd, name, value, int(in.Flags))
	})
}

func (fs *fileSystem) RemoveXAttr(_ <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return fs.changeXattr(in.NodeId, name, 0, func(fd int) error { return unix.Fremovexattr(fd, name) })
}

// changeXattr accounts for a change that leaves an attribute taking so many bytes.
func (fs *fileSystem) changeXattr(id uint64, name string, bytes uint64, change func(fd int) error) fuse.Status {
	if !strings.HasPrefix(name, userPrefix) {
		return fuse.ENOTSUP
	}
	return statusOf(fs.withRoom(func() error {
		return fs.withFile(id, func(n *node, fd int) error {
			n.mu.Lock()
			defer n.mu.Unlock()
			old, err := measureXattr(fd, name)
			if err != nil {
				return err
			}
			total := n.xattrBytes - min(old, n.xattrBytes) + bytes
			growth := int64(blocksFor(total)) - int64(blocksFor(n.xattrBytes))
			payer := fs.ledgerOf(n)
			if err := payer.spend(cost{blocks: max(0, growth)}, func() error { return change(fd) }); err != nil {
				return err
			}
			payer.refund(cost{blocks: max(0, -growth)})
			n.xattrBytes = total
			return nil
		})
	}))
}

func xattrBytes(name string, valueBytes int) uint64 {
	return uint64(xattrHeaderBytes + len(name) + valueBytes)
}

func measureXattr(fd int, name string) (uint64, error) {
	size, err := unix.Fgetxattr(fd, name, nil)
	if errors.Is(err, unix.ENODATA) {
		return 0, nil
	}
	return xattrBytes(name, size), err
}

func measureXattrs(fd int) (total uint64, _ error) {
	names, err := listXattrs(fd)
	for _, name := range names {
		bytes, err := measureXattr(fd, name)
		if err != nil {
			return 0, err
		}
		total += bytes
	}
	return total, err
}

func listXattrs(fd int) (names []string, _ error) {
	size, err := unix.Flistxattr(fd, nil)
	if err != nil || size == 0 {
		return nil, err
	}
	list := make([]byte, size)
	if size, err = unix.Flistxattr(fd, list); err != nil {
		return nil, err
	}
	for name := range strings.SplitSeq(string(list[:size]), "\x00") {
		if strings.HasPrefix(name, userPrefix) {
			names = append(names, name)
		}
	}
	return names, nil
}
