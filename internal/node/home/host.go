package home

import (
	"errors"
	"math"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
)

// HostSize measures the machine's memory and task table, and the file system
// that holds the home.
func (h *Home) HostSize() (driver.Footprint, error) {
	var system unix.Sysinfo_t
	var disk unix.Statfs_t
	if err := errors.Join(unix.Sysinfo(&system), unix.Statfs(h.Directory, &disk)); err != nil {
		return driver.Footprint{}, err
	}
	size := driver.Footprint{
		MemoryBytes: int64(system.Totalram) * int64(system.Unit),
		Tasks:       math.MaxInt32,
		// Some network file systems claim exabytes, which overcommit would overflow.
		DiskBytes: int64(min(disk.Blocks, 1<<50/uint64(disk.Bsize))) * disk.Bsize,
	}
	for _, setting := range []string{"/proc/sys/kernel/pid_max", "/proc/sys/kernel/threads-max"} {
		text, err := os.ReadFile(setting)
		if err != nil {
			return driver.Footprint{}, err
		}
		tasks, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
		if err != nil {
			return driver.Footprint{}, err
		}
		size.Tasks = min(size.Tasks, tasks)
	}
	return size, nil
}

// FreeDisk measures the space left beside the home.
func (h *Home) FreeDisk() (int64, error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(h.Directory, &disk); err != nil {
		return 0, err
	}
	return int64(disk.Bavail) * disk.Bsize, nil
}
