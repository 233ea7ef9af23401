//go:build linux

package crashes

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// outage is how long the disk stays full, or the database down.
const outage = 3 * time.Second

// mountSmallDisk returns a new file system's root. Call it only in a mount namespace of the test's own.
func mountSmallDisk(tb testing.TB) string {
	tb.Helper()
	scratch := tb.TempDir()
	mount := exec.Command("sh", "-ec", "mkdir disk; truncate -s 2G image; mkfs.ext4 -q -m 0 image; mount -o loop image disk")
	mount.Dir = scratch
	if output, err := mount.CombinedOutput(); err != nil {
		tb.Fatalf("%v: %s", err, output)
	}
	root := filepath.Join(scratch, "disk")
	tb.Cleanup(func() { must(tb, unix.Unmount(root, unix.MNT_DETACH)) })
	return root
}

// fillerOf takes every free block of such a disk, and each that is freed, for a while.
func fillerOf(tb testing.TB, root string) victim {
	return victim{"disk", func() {
		ballast, err := os.Create(filepath.Join(root, "ballast"))
		must(tb, err)
		var size int64
		for until := time.Now().Add(outage); time.Now().Before(until); time.Sleep(5 * time.Millisecond) {
			for step := int64(256 << 20); step >= 4096; step /= 2 {
				for unix.Fallocate(int(ballast.Fd()), 0, size, step) == nil {
					size += step
				}
			}
		}
		must(tb, os.Remove(ballast.Name()))
		must(tb, ballast.Close())
	}}
}
