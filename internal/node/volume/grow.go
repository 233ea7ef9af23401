package volume

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// tooSmall is the error of an image that must grow to hold its quota.
type tooSmall struct{ needBytes int64 }

func (e tooSmall) Error() string { return fmt.Sprintf("the image must grow to %d bytes", e.needBytes) }

// Limits on growth, which adds bytes and inodes in a fixed ratio. What isn't
// wanted of either becomes ballast, and that takes time and the host's space.
const (
	maxBallastBytes  = 2 << 40
	maxBallastInodes = 1 << 20
)

// checkSize returns a [tooSmall] unless there is the room, counting the ballast.
func (k *keptImage) checkSize(room, ballast Quota) error {
	usage, err := statfs(k.mountPoint)
	if err != nil {
		return err
	}
	spare := Quota{Bytes: freeBytes(usage) + ballast.Bytes - room.Bytes, Inodes: int64(usage.Ffree) + ballast.Inodes - room.Inodes}
	const inodesPerGroupOffset = 1024 + 40
	var perGroup uint32
	if err := binary.Read(io.NewSectionReader(k.file, inodesPerGroupOffset, 4), binary.LittleEndian, &perGroup); err != nil {
		return err
	}
	groups := int64(usage.Files) / int64(perGroup)
	added := int64(0)
	// The ballast's directory needs room too.
	for ; spare.Inodes < 0 || spare.Bytes < bookkeepingBytes+max(0, spare.Inodes-ballast.Inodes)*directoryEntryBytes; added++ {
		spare.Inodes += int64(perGroup)
		spare.Bytes += groupBytes - groupBytes/32 - int64(perGroup)*inodeBytes
		if spare.Bytes > maxBallastBytes || spare.Inodes > maxBallastInodes {
			return sandbox.ErrRejected.Errorf("the persistent workspace can't grow that far in only one of workspace_bytes and inodes_max; raise it less, or raise both")
		}
	}
	if added == 0 {
		return nil
	}
	return tooSmall{needBytes: (groups + added) * groupBytes}
}

// grow puts a larger copy in the place of an image that was cleanly unmounted.
// It works on a copy because resize2fs, if interrupted, ruins its image.
func (e ext4) grow(ctx context.Context, image *os.File, scratch string, size int64) error {
	larger, err := os.OpenFile(scratch, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(scratch)
	defer larger.Close()
	if err := e.checkRoomToCopy(image); err != nil {
		return err
	}
	if err := errors.Join(larger.Truncate(size), copySparse(ctx, larger, image)); err != nil {
		return err
	}
	// Without -f, it would ask for e2fsck after any mount.
	resize := exec.CommandContext(ctx, filepath.Join(filepath.Dir(e.mkfs), "resize2fs"), "-f", "/proc/self/fd/3")
	resize.ExtraFiles, resize.Env = []*os.File{larger}, []string{"RESIZE2FS_FORCE_LAZY_ITABLE_INIT=1"}
	if output, err := resize.CombinedOutput(); errors.Is(err, os.ErrNotExist) {
		return sandbox.ErrRejected.Errorf("the node needs resize2fs to grow a persistent workspace to its new limits; install it beside mkfs.ext4")
	} else if err != nil {
		return fmt.Errorf("resize2fs: %w: %s", err, bytes.TrimSpace(output))
	}
	if err := larger.Sync(); err != nil {
		return err
	}
	return os.Rename(scratch, image.Name())
}

func (e ext4) checkRoomToCopy(image *os.File) error {
	var host unix.Statfs_t
	var stat unix.Stat_t
	if err := errors.Join(unix.Fstatfs(int(image.Fd()), &host), unix.Fstat(int(image.Fd()), &stat)); err != nil {
		return err
	}
	if freeBytes(&host)-stat.Blocks*512 < e.floorBytes {
		return sandbox.ErrUnavailable.Errorf("the node lacks the disk to grow the persistent workspace to its new limits; free some space there")
	}
	return nil
}
