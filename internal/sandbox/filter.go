package sandbox

import (
	"maps"
	"slices"
	"strings"
)

// SyscallFilter says which system calls a command may make. All others are denied.
type SyscallFilter struct {
	// Groups names the sets of calls that are allowed.
	Groups []string `json:"groups" yaml:"groups"`
	// Exceptions allows or denies single calls, whatever their group.
	Exceptions map[string]Verdict `json:"exceptions,omitempty" yaml:"exceptions"`
}

// Verdict is an exception's answer to one system call.
type Verdict string

// The verdicts.
const (
	Allow Verdict = "allow"
	Deny  Verdict = "deny"
)

// DefaultFilter runs Python, Node, git and compilers. It leaves out mounts,
// namespaces, ptrace, bpf, keyrings, modules and system administration.
func DefaultFilter() SyscallFilter {
	return SyscallFilter{Groups: []string{"core", "files", "ipc", "sockets"}}
}

// Allowed returns the sorted names of the calls that the filter lets through.
func (f SyscallFilter) Allowed() ([]string, error) {
	allowed := map[string]bool{}
	for _, group := range f.Groups {
		calls, ok := syscallGroups[group]
		if !ok {
			return nil, ErrRejected.Errorf("there is no syscall group %.80q; choose from %s",
				group, strings.Join(slices.Sorted(maps.Keys(syscallGroups)), ", "))
		}
		for call := range strings.FieldsSeq(calls) {
			allowed[call] = true
		}
	}
	for _, call := range slices.Sorted(maps.Keys(f.Exceptions)) {
		switch verdict := f.Exceptions[call]; {
		case !isSyscall(call):
			return nil, ErrRejected.Errorf("the syscall filter names %.80q, which is not a system call; spell it as in syscalls(2)", call)
		case verdict == Allow:
			allowed[call] = true
		case verdict == Deny:
			delete(allowed, call)
		default:
			return nil, ErrRejected.Errorf("the syscall filter says %.80q for %s; use %q or %q", verdict, call, Allow, Deny)
		}
	}
	for call := range strings.FieldsSeq(launchSyscalls) {
		if !allowed[call] {
			return nil, ErrRejected.Errorf("the syscall filter denies %s, without which no command can start; allow the groups core and files, and don't deny it", call)
		}
	}
	return slices.Sorted(maps.Keys(allowed)), nil
}

func isSyscall(name string) bool {
	for _, calls := range syscallGroups {
		if slices.Contains(strings.Fields(calls), name) {
			return true
		}
	}
	return false
}
