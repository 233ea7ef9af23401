//go:build linux

package image

import (
	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// What an image can make the node hold in memory.
const (
	maxManifestBytes    = 4 << 20
	maxConfigBytes      = 4 << 20
	maxEnvironmentBytes = 128 << 10
	maxAccountFileBytes = 1 << 20
	maxLayers           = 256
)

// What unpacking leaves free, so that no image can fill the machine.
const (
	freeBytesFloor  = 256 << 20
	freeInodesFloor = 1024
)

// limits caps what the layers of one image may add up to.
type limits struct {
	entries int
	bytes   sandbox.Bytes
}

var defaultLimits = limits{entries: 2_000_000, bytes: 64 << 30}

// A budget counts one image's use of its limits.
type budget struct {
	limits limits
	disk   int // a descriptor on the file system that is being filled

	entries  int
	written  sandbox.Bytes
	inflated sandbox.Bytes
}

// addEntry accounts for a file, link or directory that holds size bytes. The
// size is counted apart from the stream, because a sparse file takes next to
// none of that.
func (b *budget) addEntry(size int64) error {
	if b.entries++; b.entries > b.limits.entries {
		return sandbox.ErrRejected.Errorf("the image has more than %d files; use a smaller one", b.limits.entries)
	}
	if sandbox.Bytes(size) > b.limits.bytes-b.written {
		return b.tooLarge()
	}
	b.written += sandbox.Bytes(size)
	return b.checkRoom(size)
}

// addInflated accounts for bytes that came out of a decompressor.
func (b *budget) addInflated(size int) error {
	if b.inflated += sandbox.Bytes(size); b.inflated > b.limits.bytes {
		return b.tooLarge()
	}
	return nil
}

func (b *budget) tooLarge() error {
	return sandbox.ErrRejected.Errorf("the image unpacks to more than %s; use a smaller one", b.limits.bytes)
}

// checkRoom returns ENOSPC if size more bytes would go below the floor.
func (b *budget) checkRoom(size int64) error {
	var disk unix.Statfs_t
	if err := unix.Fstatfs(b.disk, &disk); err != nil {
		return err
	}
	// A file system reports a total of zero for what it doesn't limit.
	if disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < freeBytesFloor+uint64(size) ||
		disk.Files > 0 && disk.Ffree < freeInodesFloor {
		return unix.ENOSPC
	}
	return nil
}
