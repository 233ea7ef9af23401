package volume

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// image is the sparse file under an ext4 volume.
type image struct {
	file       *os.File
	mountPoint string
	floorBytes int64
	// emptyBlocks is the count of free blocks while the workspace was empty.
	emptyBlocks uint64
	measuring   sync.Mutex
	// lastHeld is the workspace's size at the last call of starved, and
	// lastWritten the image's when it was last seen growing.
	lastHeld, lastWritten int64
	flushing              atomic.Bool
}

func (i *image) limit(ctx context.Context, v *Volume) error {
	b, err := openBallast(i.mountPoint)
	if err != nil {
		return err
	}
	defer b.file.Close()
	if err := b.leave(ctx, v.quota); err != nil {
		return err
	}
	return i.noteQuota(v.quota)
}

func (i *image) noteQuota(quota Quota) error {
	usage, err := statfs(i.mountPoint)
	if err != nil {
		return err
	}
	// The kernel keeps some free blocks back.
	i.emptyBlocks = uint64(quota.Bytes/blockBytes) + usage.Bfree - usage.Bavail
	return nil
}

func (i *image) exhausted(*Volume) ([]sandbox.DiskResource, error) {
	usage, err := statfs(i.mountPoint)
	if err != nil {
		return nil, err
	}
	exhausted := usedUp(usage)
	starved, err := i.starved(usage)
	if starved {
		exhausted = append(exhausted, sandbox.DiskHost)
	}
	return exhausted, err
}

// tightBytes is the room above the floor under which what all the volumes on a
// host have yet to write could matter.
const tightBytes = 16 << 30

// starved reports whether the host can no longer hold what the volume holds. It
// counts data that the volume has accepted and not yet written to the image.
// If that write failed, the data would be lost without an error. A volume
// that isn't growing is not starved, so that a command can still delete files.
func (i *image) starved(usage *unix.Statfs_t) (bool, error) {
	i.measuring.Lock()
	defer i.measuring.Unlock()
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
