package guest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// asideID is the guest's uid and gid when commands are uid 0.
const asideID = 1

// protectSelf makes sure that a command can't signal, trace or inspect the guest.
func protectSelf(commandUser int) error {
	// On a host without root only one id is mapped, so commands must be uid 0
	// to own the workspace, and the guest has to be someone else.
	if commandUser == 0 {
		if err := stepAside(); err != nil {
			return fmt.Errorf("leaving uid 0: %w", err)
		}
	}
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("refusing tracers: %w", err)
	}
	return nil
}

// stepAside moves the guest, its directory and its cgroups to asideID, keeping
// its capabilities.
func stepAside() error {
	if err := os.Chown(guestwire.GuestDirectory, asideID, asideID); err != nil {
		return err
	}
	err := filepath.WalkDir(cgroupRoot, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Chown(path, asideID, asideID)
	})
	if err != nil {
		return err
	}
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_KEEPCAPS, 1, 0); errno != 0 {
		return errno
	}
	if err := syscall.Setresgid(asideID, asideID, asideID); err != nil {
		return err
	}
	if err := syscall.Setresuid(asideID, asideID, asideID); err != nil {
		return err
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	for i := range sets {
		sets[i].Effective, sets[i].Inheritable = sets[i].Permitted, 0
	}
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets[0])), 0)
	if errno != 0 {
		return errno
	}
	return nil
}
