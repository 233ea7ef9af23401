//go:build linux

package quotafs

import (
	"slices"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

var zeros [maxTransferBytes]byte

func (fs *fileSystem) truncate(n *node, fd int, size uint64) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	var filled span
	if !fs.keepsHoles {
		filled = span{0, blocksFor(size)}
	}
	payer := fs.ledgerOf(n)
	if err := payer.spend(cost{blocks: n.extents.missing(filled)}, func() error { return unix.Ftruncate(fd, int64(size)) }); err != nil {
		return err
	}
	n.extents.add(filled)
	payer.refund(cost{blocks: n.extents.remove(span{blocksFor(size), n.extents.end()})})
	return nil
}

func (fs *fileSystem) Fallocate(_ <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	return statusOf(fs.withRoom(func() error {
		return fs.withFile(in.NodeId, func(n *node, fd int) error {
			n.mu.Lock()
			defer n.mu.Unlock()
			var stat unix.Stat_t
			if err := unix.Fstat(fd, &stat); err != nil {
				return err
			}
			end, size := in.Offset+in.Length, uint64(stat.Size)
			switch {
			case in.Mode == 0, in.Mode == unix.FALLOC_FL_KEEP_SIZE && end <= size:
				return fs.allocate(n, fd, in.Offset, end, size)
			case in.Mode == unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE && fs.keepsHoles:
				return fs.punch(n, fd, in.Offset, end, size)
			}
			return unix.EOPNOTSUPP
		})
	}))
}

// allocate fills holes with zeros. Room that the backing file system had only
// set aside would look like a hole to the next measurement, and so be free.
func (fs *fileSystem) allocate(n *node, fd int, offset, end, size uint64) error {
	wanted, payer := fs.spanOf(n, offset, end), fs.ledgerOf(n)
	reserved := n.extents.missing(wanted)
	if err := payer.reserve(cost{blocks: reserved}); err != nil {
		return err
	}
	defer func() { payer.refund(cost{blocks: reserved}) }()
	for _, gap := range slices.Collect(n.extents.gaps(wanted)) {
		stop := min(gap.to*blockBytes, max(size, end))
		for at := gap.from * blockBytes; at < stop; at += maxTransferBytes {
			done, err := transfer(unix.Pwrite, fd, zeros[:min(stop-at, maxTransferBytes)], at)
			reserved -= n.extents.add(span{at / blockBytes, blocksFor(at + uint64(done))})
			if err != nil {
				return err
			}
		}
	}
	if end > size {
		return unix.Ftruncate(fd, int64(end))
	}
	return nil
}

func (fs *fileSystem) punch(n *node, fd int, offset, end, size uint64) error {
	if offset >= size {
		return nil
	}
	if end >= size {
		// File systems differ on whether a hole up to the end frees the last block.
		end = blocksFor(size) * blockBytes
	}
	if err := unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(offset), int64(end-offset)); err != nil {
		return err
	}
	fs.ledgerOf(n).refund(cost{blocks: n.extents.remove(span{blocksFor(offset), end / blockBytes})})
	return nil
}
