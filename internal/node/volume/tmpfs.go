package volume

import (
	"context"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// InMemory is the backend for a node without root, which has no loop devices.
// What a workspace holds then counts as its sandbox's memory on the host.
// Persistent volumes are on the host's disk, where they leave floorBytes free.
func InMemory(floorBytes int64) Backend { return tmpfs{floorBytes: floorBytes} }

type tmpfs struct{ floorBytes int64 }

const mountFlags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOATIME

func (tmpfs) String() string { return "tmpfs, in memory" }

func (tmpfs) mount(target string, quota Quota) (backing, error) {
	options := fmt.Sprintf("size=%d,nr_inodes=%d,mode=700", quota.Bytes+bookkeepingBytes, quota.Inodes+bookkeepingInodes)
	if err := unix.Mount("tmpfs", target, "tmpfs", mountFlags, options); err != nil {
		return nil, fmt.Errorf("mounting a tmpfs: %w", err)
	}
	return tmpfs{}, nil
}

// Room for the volume's own directories and records, until limit takes back
// what they didn't need.
const (
	bookkeepingBytes  = 1 << 20
	bookkeepingInodes = 24
)

func (tmpfs) limit(_ context.Context, v *Volume) error {
	usage, err := statfs(v.mountPoint)
	if err != nil {
		return err
	}
	options := fmt.Sprintf("size=%d,nr_inodes=%d",
		int64(usage.Blocks-usage.Bfree)*usage.Bsize+v.quota.Bytes, int64(usage.Files-usage.Ffree)+v.quota.Inodes)
	return os.NewSyscallError("remount", unix.Mount("", v.mountPoint, "", unix.MS_REMOUNT|mountFlags, options))
}

func (tmpfs) exhausted(v *Volume) ([]sandbox.DiskResource, error) {
	usage, err := statfs(v.mountPoint)
	if err != nil {
		return nil, err
	}
	return usedUp(usage), nil
}

func (tmpfs) close() error { return nil }
