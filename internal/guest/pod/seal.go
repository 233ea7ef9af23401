package pod

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// A runtime adds mounts that anyone may fill, such as the termination log on the host's disk.

// scratch holds the modes of the writable mounts that have a size of their own.
var scratch = map[string]os.FileMode{
	"/tmp": 0o777 | os.ModeSticky, "/dev/shm": 0o777 | os.ModeSticky, guestwire.GuestDirectory: 0o755,
}

func sealByRemount() error {
	return seal(func(path string) error {
		return unix.Mount("", path, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV, "")
	})
}

// SealByMode is the part of [Isolate] that needs no privilege. It shuts commands
// out of a directory altogether, since they may own what it holds.
func SealByMode() error {
	return seal(func(path string) error {
		mode := os.FileMode(0o644)
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			mode = 0o700
		}
		return errors.Join(os.Chown(path, 0, 0), os.Chmod(path, mode))
	})
}

func seal(shut func(path string) error) error {
	for path, mode := range scratch {
		if err := os.Chmod(path, mode); err != nil {
			return err
		}
	}
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return err
	}
	for _, mount := range mounts {
		if path := mount.Mountpoint; !strings.HasPrefix(mount.Options, "ro") && !staysWritable(path) {
			if err := shut(path); err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	return nil
}

func staysWritable(path string) bool {
	if _, isScratch := scratch[path]; isScratch || strings.HasPrefix(path, "/proc/") || strings.HasPrefix(path, "/sys/") {
		return true
	}
	// Writing to a device fills nothing.
	info, err := os.Stat(path)
	return err == nil && info.Mode()&os.ModeDevice != 0 ||
		slices.Contains([]string{"/workspace", "/proc", "/dev", "/dev/pts", guestwire.VolumeDirectory}, path)
}
