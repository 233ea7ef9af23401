//go:build linux

package quotafs

import (
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

func (fs *fileSystem) Rename(_ <-chan struct{}, in *fuse.RenameIn, oldName, newName string) fuse.Status {
	// The other flag, RENAME_WHITEOUT, makes a device node.
	if in.Flags&^(unix.RENAME_NOREPLACE|unix.RENAME_EXCHANGE) != 0 {
		return fuse.EINVAL
	}
	return fs.changeNames(func() error {
		oldParent, oldDirectory, err := fs.acquire(in.NodeId)
		if err != nil {
			return err
		}
		defer oldDirectory.release()
		newParent, newDirectory, err := fs.acquire(in.Newdir)
		if err != nil {
			return err
		}
		defer newDirectory.release()
		return fs.rename(place{oldParent, oldName}, place{newParent, newName}, in.Flags, func() error {
			// The tree settles RENAME_NOREPLACE, which NFS lacks.
			return unix.Renameat2(oldDirectory.fd, oldName, newDirectory.fd, newName, uint(in.Flags&unix.RENAME_EXCHANGE))
		})
	})
}

// rename accounts for move, which renames on the backing file system. A name
// that stays keeps its entry, so that a listing under way doesn't miss it.
func (fs *fileSystem) rename(from, to place, flags uint32, move func() error) error {
	source, target := fs.tree.entries[from], fs.tree.entries[to]
	exchange := flags&unix.RENAME_EXCHANGE != 0
	if source == nil || exchange && target == nil {
		return unix.ENOENT
	}
	moved := source.node
	switch {
	case moved.exempt || fs.tree.exempts(to, moved.kind) || target != nil && target.node.exempt:
		return unix.EPERM
	case target == nil:
		more := nameBytes(to.name)
		if from.parent == to.parent {
			more -= nameBytes(from.name)
		}
		if err := fs.quota.spend(cost{blocks: growthOf(to.parent, more)}, move); err != nil {
			return err
		}
		fs.tree.removeName(source)
		fs.tree.addName(to, moved)
	case flags&unix.RENAME_NOREPLACE != 0:
		return unix.EEXIST
	case target.node == moved:
	case exchange:
		if err := move(); err != nil {
			return err
		}
		source.point(target.node)
		target.point(moved)
	default:
		if err := fs.displace(target, move); err != nil {
			return err
		}
		fs.tree.removeName(source)
		target.point(moved)
	}
	return nil
}
