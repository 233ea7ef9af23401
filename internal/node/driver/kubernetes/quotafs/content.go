//go:build linux

package quotafs

import (
	"errors"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

func (fs *fileSystem) Read(_ <-chan struct{}, in *fuse.ReadIn, buffer []byte) (fuse.ReadResult, fuse.Status) {
	var done int
	err := fs.withFile(in.NodeId, func(_ *node, fd int) (err error) {
		done, err = transfer(unix.Pread, fd, buffer, in.Offset)
		return err
	})
	if err != nil {
		return nil, statusOf(err)
	}
	return fuse.ReadResultData(buffer[:done]), fuse.OK
}

// transfer repeats a read or a write until all is done, or the file ends.
func transfer(call func(int, []byte, int64) (int, error), fd int, data []byte, offset uint64) (done int, _ error) {
	for done < len(data) {
		n, err := uninterrupted(func() (int, error) { return call(fd, data[done:], int64(offset)+int64(done)) })
		if n <= 0 {
			return done, err
		}
		done += n
	}
	return done, nil
}

func (fs *fileSystem) Write(_ <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	var done int
	err := fs.withFile(in.NodeId, func(n *node, fd int) error {
		if in.WriteFlags&fuse.WRITE_KILL_SUIDGID != 0 && in.WriteFlags&fuse.WRITE_CACHE == 0 {
			if err := fs.dropSetID(n, fd); err != nil {
				return err
			}
		}
		return fs.withRoom(func() error {
			more, err := fs.write(n, fd, data[done:], in.Offset+uint64(done))
			done += more
			return err
		})
	})
	// The kernel would take a short write of mapped pages for a whole one.
	if done > 0 && in.WriteFlags&fuse.WRITE_CACHE == 0 {
		return uint32(done), fuse.OK
	}
	return uint32(done), statusOf(err)
}

// write writes as much as fits, and fails if that isn't all.
func (fs *fileSystem) write(n *node, fd int, data []byte, offset uint64) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	end := offset + uint64(len(data))
	wanted := fs.spanOf(n, offset, end)
	payer := fs.ledgerOf(n)
	reserved := payer.reserveUpTo(n.extents.missing(wanted))
	fits := max(offset, min(end, n.extents.reach(wanted, reserved)*blockBytes)) - offset

	done, err := transfer(unix.Pwrite, fd, data[:fits], offset)
	if done > 0 {
		reserved -= n.extents.add(fs.spanOf(n, offset, offset+uint64(done)))
	}
	payer.refund(cost{blocks: reserved})
	if err == nil && done < len(data) {
		err = unix.ENOSPC
	}
	return done, err
}

// spanOf returns the blocks that a file must hold to have data in a range of
// bytes. The caller holds the node's mu.
func (fs *fileSystem) spanOf(n *node, offset, end uint64) span {
	s := span{offset / blockBytes, blocksFor(end)}
	if !fs.keepsHoles {
		s.from = min(s.from, n.extents.end())
	}
	return s
}

func (fs *fileSystem) Lseek(_ <-chan struct{}, in *fuse.LseekIn, out *fuse.LseekOut) fuse.Status {
	return statusOf(fs.withFile(in.NodeId, func(_ *node, fd int) error {
		offset, err := unix.Seek(fd, int64(in.Offset), int(in.Whence))
		out.Offset = uint64(offset)
		return err
	}))
}

// Flush has nothing to do, and so spares each close a request.
func (fs *fileSystem) Flush(<-chan struct{}, *fuse.FlushIn) fuse.Status { return fuse.ENOSYS }

func (fs *fileSystem) Fsync(_ <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	const dataOnly = 1 // FUSE_FSYNC_FDATASYNC
	return statusOf(fs.withFile(in.NodeId, func(_ *node, fd int) error {
		if in.FsyncFlags&dataOnly != 0 {
			return unix.Fdatasync(fd)
		}
		return unix.Fsync(fd)
	}))
}

func (fs *fileSystem) FsyncDir(_ <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	return statusOf(fs.withFile(in.NodeId, func(n *node, fd int) error {
		if fs.isState(n) {
			fs.mappings.writeBack(fs.kernel)
			return unix.Syncfs(fd)
		}
		// SMB has no such call, and needs none.
		if err := unix.Fsync(fd); !errors.Is(err, unix.EINVAL) {
			return err
		}
		return nil
	}))
}
