package guest

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"
)

// confineThread leaves the calling thread, and all that it starts, with only
// the allowed system calls and no way to gain a capability.
func confineThread(allowed []string, p platform) error {
	// Every other namespace needs a capability, which a command could get only in a user namespace.
	if !slices.Contains(allowed, "unshare") {
		if err := forbidUserNamespaces(p); err != nil {
			return fmt.Errorf("forbidding user namespaces: %w", err)
		}
	}
	if p.noLoopback {
		if err := installFilter(onlyUnixSockets); err != nil {
			return err
		}
	}
	if err := dropBoundingSet(); err != nil {
		return err
	}
	program, err := filterProgram(allowed, p.user)
	if err != nil {
		return err
	}
	return installFilter(program)
}

// A filter can't see the flags of clone3, which the guest needs if it has cgroups.
func forbidUserNamespaces(p platform) error {
	if !p.ownCgroups {
		return installFilter(noUserNamespaces)
	}
	return writeSetting("/proc/sys/user/max_user_namespaces", 0)
}

func dropBoundingSet() error {
	for capability := uintptr(0); ; capability++ {
		err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		// A guest without privilege may not drop even what it lacks.
		if errors.Is(err, unix.EPERM) {
			if held, readErr := unix.PrctlRetInt(unix.PR_CAPBSET_READ, capability, 0, 0, 0); held == 0 || readErr != nil {
				err = readErr
			}
		}
		if errors.Is(err, unix.EINVAL) && capability > 0 {
			return nil
		} else if err != nil {
			return fmt.Errorf("dropping capability %d: %w", capability, err)
		}
	}
}
