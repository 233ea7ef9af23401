package guest

import (
	"errors"
	"fmt"
	"os"
	"slices"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/sys/unix"
)

// confineThread leaves the calling thread, and all that it starts, with only
// the allowed system calls and no way to gain a capability.
func confineThread(allowed []string) error {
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
	policy, err := filterPolicy(allowed)
	if err != nil {
		return err
	}
	return seccomp.LoadFilter(seccomp.Filter{NoNewPrivs: true, Policy: policy})
}

// filterPolicy answers every call that is not allowed with EPERM.
func filterPolicy(allowed []string) (seccomp.Policy, error) {
	native, err := arch.GetInfo("")
	if err != nil {
		return seccomp.Policy{}, err
	}
	present := slices.DeleteFunc(slices.Clone(allowed), func(name string) bool {
		_, ok := native.SyscallNames[name]
		return !ok
	})
	policy := seccomp.Policy{DefaultAction: seccomp.ActionErrno}
	// A BPF jump reaches 255 instructions, and each group ends in its own return.
	for names := range slices.Chunk(present, 200) {
		policy.Syscalls = append(policy.Syscalls, seccomp.SyscallGroup{Action: seccomp.ActionAllow, Names: names})
	}
	return policy, nil
}
