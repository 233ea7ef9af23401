package guest

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// usage is for people to look at. No verdict depends on it.
func (m *meter) usage() (guestwire.Usage, error) {
	m.mu.Lock()
	memory, tasks, heldErr := m.limits.held()
	m.mu.Unlock()
	temporary, temporaryErr := bytesIn("/tmp")
	cpu, cpuErr := cpuMicroseconds()
	return guestwire.Usage{MemoryBytes: memory, Tasks: tasks, TemporaryBytes: temporary, CPUMicroseconds: cpu}, errors.Join(heldErr, temporaryErr, cpuErr)
}

// bytesIn measures the file system that is mounted on a directory.
func bytesIn(directory string) (int64, error) {
	var usage unix.Statfs_t
	if err := unix.Statfs(directory, &usage); err != nil {
		return 0, fmt.Errorf("measuring %s: %w", directory, err)
	}
	return int64(usage.Blocks-usage.Bfree) * usage.Bsize, nil
}

func cpuMicroseconds() (int64, error) {
	if unifiedCgroups() {
		return counter{cgroupRoot + "/cpu.stat", "usage_usec "}.read(unix.AT_FDCWD)
	}
	nanoseconds, err := counter{file: cgroupRoot + "/cpuacct/cpuacct.usage"}.read(unix.AT_FDCWD)
	return nanoseconds / 1000, err
}
