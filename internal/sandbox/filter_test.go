package sandbox

import (
	"slices"
	"strings"
	"testing"
)

func assertVerdicts(t *testing.T, filter SyscallFilter, allowed, denied string) {
	t.Helper()
	calls, err := filter.Allowed()
	if err != nil || !slices.IsSorted(calls) {
		t.Fatalf("got %q, %v; want a sorted list", calls, err)
	}
	for call := range strings.FieldsSeq(allowed + " " + denied) {
		if want := slices.Contains(strings.Fields(allowed), call); slices.Contains(calls, call) != want {
			t.Errorf("%s is allowed: got %t", call, !want)
		}
	}
}

func TestDefaultFilter(t *testing.T) {
	assertVerdicts(t, DefaultFilter(), "execve openat socket shmget",
		"mount chroot unshare setns ptrace process_vm_writev bpf keyctl init_module io_uring_setup userfaultfd")
}

func TestExceptionsWinOverGroups(t *testing.T) {
	assertVerdicts(t, SyscallFilter{Groups: []string{"core", "files"}, Exceptions: map[string]Verdict{"ptrace": Allow, "mkdirat": Deny}},
		"ptrace mkdir", "mkdirat process_vm_readv socket")
}

func TestBadFiltersAreRejected(t *testing.T) {
	groups := DefaultFilter().Groups
	for want, filter := range map[string]SyscallFilter{
		"denies clone3":                       {},
		"denies pipe2":                        {Groups: []string{"core"}},
		`no syscall group "all"; choose from`: {Groups: []string{"all"}},
		`"ptrase", which is not`:              {Groups: groups, Exceptions: map[string]Verdict{"ptrase": Deny}},
		`says "" for bpf`:                     {Groups: groups, Exceptions: map[string]Verdict{"bpf": ""}},
		"denies execve":                       {Groups: groups, Exceptions: map[string]Verdict{"execve": Deny}},
	} {
		_, err := filter.Allowed()
		assertRejected(t, err, want)
	}
}

// Otherwise leaving a group out might not deny its calls.
func TestACallIsInOneGroup(t *testing.T) {
	groupOf := map[string]string{}
	for group, calls := range syscallGroups {
		for call := range strings.FieldsSeq(calls) {
			if other, ok := groupOf[call]; ok {
				t.Errorf("%s is in %s and %s", call, group, other)
			}
			groupOf[call] = group
		}
	}
}
