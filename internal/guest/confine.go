package guest

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// confineThread leaves the calling thread, and all that it starts, with only
// the allowed system calls and no way to gain a capability.
func confineThread(allowed []string, user int) error {
	// A filter can't see the flags of clone3. Every other namespace needs a
	// capability, which a command could get only in a user namespace.
	if !slices.Contains(allowed, "unshare") {
		if err := os.WriteFile("/proc/sys/user/max_user_namespaces", []byte("0"), 0); err != nil {
			return fmt.Errorf("forbidding user namespaces: %w", err)
		}
	}
	for capability := uintptr(0); ; capability++ {
		err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) && capability > 0 {
			break
		} else if err != nil {
			return fmt.Errorf("dropping capability %d: %w", capability, err)
		}
	}
	program, err := filterProgram(allowed, user)
	if err != nil {
		return err
	}
	return installFilter(program)
}
