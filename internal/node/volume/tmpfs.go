package volume

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// InMemory is the backend for a node without root, which has no loop devices.
// What a workspace holds then counts as its sandbox's memory on the host.
func InMemory() Backend { return tmpfs{} }

type tmpfs struct{}

const mountFlags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOATIME

func (tmpfs) String() string { return "tmpfs, in memory" }

func (tmpfs) mount(target string, quota Quota) (backing, error) {
	options := fmt.Sprintf("size=%d,nr_inodes=%d,mode=700", quota.Bytes+bookkeepingBytes, quota.Inodes+bookkeepingInodes)
	if err := unix.Mount("tmpfs", target, "tmpfs", mountFlags, options); err != nil {
		return nil, fmt.Errorf("mounting a tmpfs: %w", err)
	}
	return tmpfs{}, nil
}

// Room for the volume's own directories and records, until trim takes back
// what they didn't need.
const (
	bookkeepingBytes  = 1 << 20
	bookkeepingInodes = 24
)

func (tmpfs) trim(mountPoint string, quota Quota) error {
	usage, err := statfs(mountPoint)
	if err != nil {
		return err
	}
	options := fmt.Sprintf("size=%d,nr_inodes=%d",
		int64(usage.Blocks-usage.Bfree)*usage.Bsize+quota.Bytes, int64(usage.Files-usage.Ffree)+quota.Inodes)
	return os.NewSyscallError("remount", unix.Mount("", mountPoint, "", unix.MS_REMOUNT|mountFlags, options))
}

func (tmpfs) starved(*unix.Statfs_t) (bool, error) { return false, nil }

func (tmpfs) close() error { return nil }
