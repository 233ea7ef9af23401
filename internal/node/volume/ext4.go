package volume

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// OnDisk is the backend for a node with root: ext4 on a loop device, over a
// sparse file. It fails, with the fix, on a host that can't provide that. A
// volume is starved when its host has under floorBytes left to hold it.
func OnDisk(floorBytes int64) (Backend, error) {
	if err := unix.Access(loopControl, unix.W_OK); err != nil {
		return nil, fmt.Errorf("can't use loop devices (%s: %w); run `modprobe loop`, or start the container with --privileged", loopControl, err)
	}
	// The node has no PATH.
	for _, directory := range []string{"/usr/sbin", "/sbin", "/usr/bin", "/usr/local/sbin", "/run/current-system/sw/bin"} {
		if mkfs := filepath.Join(directory, "mkfs.ext4"); unix.Access(mkfs, unix.X_OK) == nil {
			return ext4{mkfs: mkfs, floorBytes: floorBytes, blanks: new(blanks)}, nil
		}
	}
	return nil, errors.New("can't find mkfs.ext4; install the package e2fsprogs")
}

type ext4 struct {
	mkfs       string
	floorBytes int64
	blanks     *blanks
}

// ext4's geometry, as we ask for it.
const (
	blockBytes = 4096
	inodeBytes = 256
	groupBytes = 128 << 20
	// A group holds inodes in whole blocks, and at most one per bit of a block.
	inodesPerBlock    = blockBytes / inodeBytes
	maxInodesPerGroup = 8 * blockBytes
)

func (ext4) String() string { return "ext4 on a loop device" }

// geometry returns the size and inode count of a file system that leaves the
// quota free after all of its overhead.
func geometry(quota Quota) (size, inodes int64) {
	inodes = quota.Inodes + bookkeepingInodes
	size = quota.Bytes + inodes*inodeBytes + bookkeepingBytes
	// For bitmaps, and for the kernel, which keeps back up to 2%.
	size += size/32 + bookkeepingBytes
	// Whole groups, since mkfs drops a last group that it finds too small.
	groups := max((size+groupBytes-1)/groupBytes, (inodes+maxInodesPerGroup-1)/maxInodesPerGroup)
	perGroup := (inodes + groups*inodesPerBlock - 1) / (groups * inodesPerBlock) * inodesPerBlock
	return groups * groupBytes, groups * perGroup
}

func (e ext4) mount(target string, quota Quota) (_ backing, err error) {
	file, err := os.CreateTemp(filepath.Dir(target), "image-")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			file.Close()
		}
	}()
	if err := os.Remove(file.Name()); err != nil {
		return nil, err
	}
	if err := e.blanks.fill(file, quota, func() error {
		return e.format(file, quota, "-O", features+",sparse_super2", "-E", "nodiscard,lazy_itable_init=1,num_backup_sb=0")
	}); err != nil {
		return nil, err
	}
	device, err := attachLoop(file)
	if err != nil {
		return nil, err
	}
	defer device.Close()
	// A workspace is a cache, so nothing needs to reach the disk in order.
	if err := unix.Mount(device.Name(), target, "ext4", mountFlags, "noinit_itable,nobarrier,errors=remount-ro"); err != nil {
		return nil, fmt.Errorf("mounting ext4: %w", err)
	}
	return &image{file: file, mountPoint: target, floorBytes: e.floorBytes}, nil
}

// features names every feature, so that the host's mke2fs.conf changes nothing.
const features = "none,extent,flex_bg,filetype,dir_index,dir_nlink,ext_attr,extra_isize,large_file,huge_file,uninit_bg"

// format makes the file system in memory and copies it to file, because mkfs
// ends with an fsync that would wait for the disk.
func (e ext4) format(file *os.File, quota Quota, options ...string) error {
	fd, err := unix.MemfdCreate("mkfs", unix.MFD_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	scratch := os.NewFile(uintptr(fd), "mkfs")
	defer scratch.Close()
	size, inodes := geometry(quota)
	if err := errors.Join(scratch.Truncate(size), file.Truncate(size)); err != nil {
		return err
	}
	shape := []string{"-q", "-F", "-m", "0", "-b", strconv.Itoa(blockBytes), "-I", strconv.Itoa(inodeBytes), "-N", strconv.FormatInt(inodes, 10)}
	mkfs := exec.Command(e.mkfs, slices.Concat(shape, options, []string{"/proc/self/fd/3"})...)
	mkfs.ExtraFiles, mkfs.Env = []*os.File{scratch}, []string{}
	if output, err := mkfs.CombinedOutput(); err != nil {
		return fmt.Errorf("mkfs.ext4: %w: %s", err, bytes.TrimSpace(output))
	}
	return copySparse(context.Background(), file, scratch)
}

// copyStepBytes is how much copySparse copies between two looks at its context.
const copyStepBytes = 64 << 20

func copySparse(ctx context.Context, to, from *os.File) error {
	for end := int64(0); ctx.Err() == nil; {
		start, err := from.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return nil
		} else if err != nil {
			return err
		}
		if end, err = from.Seek(start, unix.SEEK_HOLE); err != nil {
			return err
		}
		end = min(end, start+copyStepBytes)
		if _, err := io.Copy(io.NewOffsetWriter(to, start), io.NewSectionReader(from, start, end-start)); err != nil {
			return err
		}
	}
	return ctx.Err()
}
