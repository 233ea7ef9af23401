package vminit

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Cache is what the kernel remembers of the host's files. For each one that it
// does, virtiofsd holds a descriptor, and a deleted one keeps its share of the quota.
type Cache struct {
	// Files is how many it may gain before Trim acts.
	Files int64
	// least is the smallest count of inodes since it last did.
	least int64
}

// DropWorkspace makes the next look at any file that isn't open ask the host.
func (*Cache) DropWorkspace() error { return workspace.dropCache() }

// Trim drops the cache if it has grown too far. Call it often, from one goroutine.
func (c *Cache) Trim() error {
	count, err := countInodes()
	if c.least = min(c.least, count); err != nil || count <= c.least+c.Files {
		return err
	}
	mounts, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return err
	}
	errs := []error{c.DropWorkspace()}
	// A newer virtiofsd makes a file system of each mount in the image.
	for line := range strings.Lines(string(mounts)) {
		if fields := strings.Fields(line); fields[2] == "virtiofs" && strings.HasPrefix(fields[3], "ro,") {
			errs = append(errs, mount{target: fields[1], flags: image.flags}.dropCache())
		}
	}
	c.least, err = countInodes()
	return errors.Join(append(errs, err)...)
}

// dropCache changes no flag. Linux forgets a file system's unused entries at any remount.
func (m mount) dropCache() error {
	return os.NewSyscallError("remounting "+m.target, unix.Mount("", m.target, "", unix.MS_REMOUNT|m.flags, ""))
}

func countInodes() (count int64, err error) {
	text, err := os.ReadFile("/proc/sys/fs/inode-nr")
	if err == nil {
		_, err = fmt.Sscan(string(text), &count)
	}
	return count, err
}
