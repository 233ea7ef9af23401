//go:build linux

package quotafs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const (
	namesPerRead = 1024
	// sectorBytes is the unit of st_blocks.
	sectorBytes = 512
)

// A survey reads the backing directory into the tree. It doesn't recurse, as the
// tree may be as deep as it has inodes.
type survey struct {
	*fileSystem
	unread []*node
	// linked holds the files with several names, by inode number.
	linked map[uint64]*node
}

// measure fills the tree and the ledger, before anything is served.
func (fs *fileSystem) measure(ctx context.Context) error {
	var root unix.Stat_t
	if err := fs.stat(fs.tree.root, &root); err != nil {
		return err
	}
	fs.tree.root.inode = root.Ino
	s := survey{fileSystem: fs, unread: []*node{fs.tree.root}, linked: map[uint64]*node{}}
	for len(s.unread) > 0 {
		next := s.unread[len(s.unread)-1]
		s.unread = s.unread[:len(s.unread)-1]
		if err := s.readDirectory(ctx, next); err != nil {
			return err
		}
	}
	for _, n := range fs.tree.nodes {
		c := cost{blocks: n.blocks()}
		for e := n.names; e != nil; e = e.next {
			c.inodes++
		}
		fs.ledgerOf(n).record(c)
	}
	return nil
}

func (s *survey) readDirectory(ctx context.Context, n *node) error {
	directory, err := s.descriptors.acquire(n)
	if err != nil {
		return err
	}
	defer directory.release()
	fd, err := openBeneath(directory.fd, ".", flagsFor(unix.S_IFDIR))
	if err != nil {
		return err
	}
	listing := os.NewFile(uintptr(fd), "a directory")
	defer listing.Close()
	for ctx.Err() == nil {
		names, err := listing.Readdirnames(namesPerRead)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			// On NFS, a file that an earlier server deleted may go at any moment.
			if err := s.add(directory.fd, place{n, name}); err != nil && !errors.Is(err, unix.ENOENT) {
				return fmt.Errorf("%q: %w", name, err)
			}
		}
	}
	return ctx.Err()
}

func (s *survey) add(parent int, at place) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(parent, at.name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	if n := s.linked[stat.Ino]; n != nil {
		s.tree.addName(at, n)
		return nil
	}
	n := s.tree.addNode(at, &stat)
	if n.kind != unix.S_IFDIR && stat.Nlink > 1 {
		s.linked[stat.Ino] = n
	}
	switch n.kind {
	case unix.S_IFDIR:
		s.unread = append(s.unread, n)
	case unix.S_IFREG:
	default:
		return nil
	}
	if size, _ := unix.Llistxattr(pathOf(parent)+"/"+at.name, nil); size > 0 {
		err := s.withFile(n.id, func(n *node, fd int) (err error) {
			n.xattrBytes, err = measureXattrs(fd)
			return err
		})
		if err != nil {
			return err
		}
	}
	return s.measureContent(n, &stat)
}

func (s *survey) measureContent(n *node, stat *unix.Stat_t) error {
	allotted := uint64(stat.Blocks) * sectorBytes
	switch {
	case n.kind == unix.S_IFDIR:
		n.directory.blocks = max(1, int64(blocksFor(allotted))-int64(blocksFor(n.xattrBytes)))
	case s.keepsHoles && allotted < uint64(stat.Size):
		return s.withFile(n.id, func(n *node, fd int) (err error) {
			n.extents, err = findData(fd)
			return err
		})
	default:
		n.extents.add(span{0, blocksFor(uint64(stat.Size))})
	}
	return nil
}
