package volume

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/glovebox-sh/glovebox/internal/durable"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const journalBytes = 16 << 20

// An image is made up to eight times the size of its quota. Spare bytes cost next
// to nothing, whereas growing later brings inodes, each of which must be filled.
const (
	headroomFactor   = 7
	maxHeadroomBytes = 64 << 30
)

func (e ext4) makeKept(path string, quota Quota) error {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	quota.Bytes += min(headroomFactor*quota.Bytes, maxHeadroomBytes) + journalBytes
	// With meta_bg, growing the file system moves nothing that is in it.
	err = e.format(file, quota, "-O", features+",has_journal,sparse_super,meta_bg",
		"-J", "size="+strconv.Itoa(journalBytes>>20), "-E", "nodiscard,lazy_itable_init=1,lazy_journal_init=1")
	return errors.Join(err, file.Close())
}

func (ext4) openKept(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|unix.O_NOFOLLOW, 0)
}

func (e ext4) mountKept(target string, file *os.File) (backing, error) {
	device, err := attachLoop(file)
	if err != nil {
		return nil, err
	}
	defer device.Close()
	// A discard punches a hole in the image.
	if err := unix.Mount(device.Name(), target, "ext4", mountFlags, "noinit_itable,discard,errors=remount-ro"); err != nil {
		return nil, fmt.Errorf("mounting ext4: %w", err)
	}
	return &keptImage{file: file, mountPoint: target, floorBytes: e.floorBytes}, nil
}

// keptImage is the image under a persistent volume.
type keptImage struct{ image }

// The label is a file beside the workspace, in little-endian.
const (
	labelName    = "label"
	labelVersion = "glovebox-disk-1\n"
)

type label struct {
	Version [len(labelVersion)]byte
	// Quota is what the ballast leaves room for. It is zero while that changes.
	Quota Quota
}

// limit moves the ballast if the quota has changed. A node may die at any step
// of that, and the next starts over.
func (k *keptImage) limit(ctx context.Context, v *Volume) error {
	fitted, err := k.readLabel(v.reused)
	if err != nil {
		return err
	}
	if fitted != v.quota {
		if err := k.refit(ctx, v.quota); err != nil {
			return err
		}
	}
	return k.noteQuota(v.quota)
}

func (k *keptImage) readLabel(reused bool) (Quota, error) {
	if !reused {
		return Quota{}, nil
	}
	content, err := os.ReadFile(filepath.Join(k.mountPoint, labelName))
	if err != nil {
		return Quota{}, err
	}
	var l label
	if _, err := binary.Decode(content, binary.LittleEndian, &l); err != nil || string(l.Version[:]) != labelVersion {
		return Quota{}, sandbox.ErrRejected.Errorf("the persistent workspace has a format that this release doesn't know; upgrade Glovebox")
	}
	return l.Quota, nil
}

// writeLabel overwrites one block in place, which is atomic and needs no room.
// The label reaches the disk after all that came before, and before all that follows.
func (k *keptImage) writeLabel(quota Quota) error {
	if err := durable.SyncFileSystem(k.mountPoint); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(k.mountPoint, labelName), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	l := label{Version: [len(labelVersion)]byte([]byte(labelVersion)), Quota: quota}
	return errors.Join(binary.Write(file, binary.LittleEndian, l), file.Sync(), file.Close())
}

// refit leaves free exactly what the workspace's files leave of the quota.
func (k *keptImage) refit(ctx context.Context, quota Quota) error {
	held, err := k.held()
	if err != nil {
		return err
	}
	// Mounted anyway, it would let new files take the place of deleted ones.
	if held.Bytes > quota.Bytes || held.Inodes > quota.Inodes {
		return sandbox.ErrRejected.Errorf("the persistent workspace holds %d bytes in %d files, which is over its new limits; raise workspace_bytes and inodes_max to that, or delete it", held.Bytes, held.Inodes)
	}
	room := Quota{Bytes: quota.Bytes - held.Bytes, Inodes: quota.Inodes - held.Inodes}
	b, err := openBallast(k.mountPoint)
	if err != nil {
		return err
	}
	defer b.file.Close()
	if err := k.checkSize(room, b.Quota); err != nil {
		return err
	}
	if err := k.writeLabel(Quota{}); err != nil {
		return err
	}
	if err := b.dropBytes(); err != nil {
		return err
	}
	if err := b.leave(ctx, room); err != nil {
		return err
	}
	return k.writeLabel(quota)
}

// reservedInodes are ext4's own, apart from the root directory.
const reservedInodes = 9

// held returns what the workspace holds: all that is used, less our own files.
// That spares a walk of a tree that the sandbox made.
func (k *keptImage) held() (Quota, error) {
	if err := durable.SyncFileSystem(k.mountPoint); err != nil {
		return Quota{}, err
	}
	usage, err := statfs(k.mountPoint)
	if err != nil {
		return Quota{}, err
	}
	held := Quota{Bytes: int64(usage.Blocks-usage.Bfree) * blockBytes, Inodes: int64(usage.Files-usage.Ffree) - reservedInodes}
	err = filepath.WalkDir(k.mountPoint, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		held.Inodes--
		if path == filepath.Join(k.mountPoint, workspaceDirectory) {
			held.Bytes -= blockBytes
			return fs.SkipDir
		}
		var stat unix.Stat_t
		err = unix.Lstat(path, &stat)
		held.Bytes -= stat.Blocks * 512
		return err
	})
	return held, err
}
