package volume

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// image is the sparse file under an ext4 volume.
type image struct {
	file       *os.File
	mountPoint string
	floorBytes int64
	// emptyBlocks is the count of free blocks while the workspace was empty.
	emptyBlocks uint64
	// lastHeld is the workspace's size at the last call of starved, and
	// lastWritten the image's when it was last seen growing.
	lastHeld, lastWritten int64
	flushing              atomic.Bool
}

// trim fills the excess with ballast, which is never written and so takes no
// space on the host. The quota is then exact, whatever ext4 rounded.
func (i *image) trim(mountPoint string, quota Quota) error {
	ballast, err := os.Create(filepath.Join(mountPoint, "ballast"))
	if err != nil {
		return err
	}
	defer ballast.Close()
	usage, err := statfs(mountPoint)
	if err != nil {
		return err
	}
	for n := range int64(usage.Ffree) - quota.Inodes {
		if err := unix.Mknod(filepath.Join(mountPoint, strconv.FormatInt(n, 36)), unix.S_IFREG, 0); err != nil {
			return err
		}
	}
	if usage, err = statfs(mountPoint); err != nil {
		return err
	}
	if excess := int64(usage.Bavail)*usage.Bsize - quota.Bytes; excess >= blockBytes {
		if err := unix.Fallocate(int(ballast.Fd()), 0, 0, excess/blockBytes*blockBytes); err != nil {
			return err
		}
	}
	if usage, err = statfs(mountPoint); err != nil {
		return err
	}
	i.emptyBlocks = usage.Bfree
	return nil
}

// tightBytes is the room above the floor under which what all the volumes on a
// host have yet to write could matter.
const tightBytes = 16 << 30

// starved counts data that the volume has accepted and not yet written to the
// image. If that write failed, the data would be lost without an error. A volume
// that isn't growing is not starved, so that a command can still delete files.
func (i *image) starved(usage *unix.Statfs_t) (bool, error) {
	var host unix.Statfs_t
	var stat unix.Stat_t
	if err := errors.Join(unix.Fstatfs(int(i.file.Fd()), &host), unix.Fstat(int(i.file.Fd()), &stat)); err != nil {
		return false, err
	}
	held, written := (int64(i.emptyBlocks)-int64(usage.Bfree))*usage.Bsize, stat.Blocks*512
	// Filling space that was allocated earlier shows only in the image. Deleting
	// files adds a little there too.
	growing := held > i.lastHeld || written > i.lastWritten+bookkeepingBytes
	if i.lastHeld = held; growing {
		i.lastWritten = written
	}
	room := int64(host.Bavail)*host.Bsize - max(0, held-written) - i.floorBytes
	if room < tightBytes && held > written {
		if err := i.flush(); err != nil {
			return false, err
		}
	}
	return growing && room < 0, nil
}

// flush starts to move the volume's data to its image, where the host's free
// space shows it to every other volume.
func (i *image) flush() error {
	if i.flushing.Swap(true) {
		return nil
	}
	root, err := os.Open(i.mountPoint)
	if err != nil {
		i.flushing.Store(false)
		return err
	}
	go func() {
		defer i.flushing.Store(false)
		defer root.Close()
		_ = unix.Syncfs(int(root.Fd())) // The sync before the diff reports a failure.
	}()
	return nil
}

func (i *image) close() error { return i.file.Close() }
