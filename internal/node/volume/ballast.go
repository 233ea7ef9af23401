package volume

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/glovebox-sh/glovebox/internal/durable"

	"golang.org/x/sys/unix"
)

// directoryEntryBytes is the most that a ballast inode's name takes, in a
// directory whose blocks are half full.
const directoryEntryBytes = 32

// ballast fills what an ext4 volume has beyond its quota, which is then exact
// whatever ext4 rounded. Its bytes are never written, and so take no space on
// the host.
type ballast struct {
	// directory holds the file, and empty files that are numbered from zero.
	directory string
	file      *os.File
	// Quota is what the ballast takes.
	Quota
}

func openBallast(mountPoint string) (*ballast, error) {
	b := &ballast{directory: filepath.Join(mountPoint, "ballast")}
	if err := os.MkdirAll(b.directory, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(b.directory)
	if err != nil {
		return nil, err
	}
	b.Inodes = max(0, int64(len(entries))-1)
	if b.file, err = os.OpenFile(filepath.Join(b.directory, "all-bytes"), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return nil, err
	}
	if b.Bytes, err = b.file.Seek(0, io.SeekEnd); err != nil {
		return nil, errors.Join(err, b.file.Close())
	}
	return b, nil
}

// dropBytes waits for the journal, without which freed blocks don't count.
func (b *ballast) dropBytes() error {
	b.Bytes = 0
	return errors.Join(b.file.Truncate(0), durable.SyncFileSystem(b.directory))
}

func (b *ballast) inode(n int64) string { return filepath.Join(b.directory, strconv.FormatInt(n, 36)) }

// leave takes all but the room. It can give up inodes, but not bytes.
func (b *ballast) leave(ctx context.Context, room Quota) error {
	usage, err := statfs(b.directory)
	if err != nil {
		return err
	}
	for want := b.Inodes + int64(usage.Ffree) - room.Inodes; b.Inodes != want; {
		if b.Inodes < want {
			err = unix.Mknod(b.inode(b.Inodes), unix.S_IFREG, 0)
			b.Inodes++
		} else {
			b.Inodes--
			err = unix.Unlink(b.inode(b.Inodes))
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
	}
	// Each step falls short, since the file's own index takes blocks too.
	for {
		if usage, err = statfs(b.directory); err != nil {
			return err
		}
		excess := (freeBytes(usage) - room.Bytes) / blockBytes
		if excess <= 0 {
			return nil
		}
		step := (excess - excess/64) * blockBytes
		if err := unix.Fallocate(int(b.file.Fd()), 0, b.Bytes, step); err != nil {
			return os.NewSyscallError("fallocate", err)
		}
		b.Bytes += step
	}
}
