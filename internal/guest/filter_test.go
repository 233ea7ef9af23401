package guest

import (
	"encoding/binary"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// TestFilterPolicy runs the assembled filter on every system call number.
func TestFilterPolicy(t *testing.T) {
	native, err := arch.GetInfo("")
	if err != nil {
		t.Fatal(err)
	}
	defaults, err := sandbox.DefaultFilter().Allowed()
	if err != nil {
		t.Fatal(err)
	}
	for name, allowed := range map[string][]string{
		"default":                       defaults,
		"a name that the kernel lacks":  {"read", "no_such_call"},
		"more than one jump could skip": slices.Sorted(maps.Keys(native.SyscallNames)),
	} {
		t.Run(name, func(t *testing.T) {
			verdict, asRoot := assemble(t, allowed, 1000), assemble(t, allowed, 0)
			for number := range 1024 {
				want := unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
				if slices.Contains(allowed, native.SyscallNumbers[number]) {
					want = unix.SECCOMP_RET_ALLOW
				} else if number >= unix.SYS_PIDFD_SEND_SIGNAL {
					want = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
				}
				wantAsRoot := want
				if want == unix.SECCOMP_RET_ALLOW && strings.Contains(native.SyscallNumbers[number], "chown") {
					wantAsRoot = unix.SECCOMP_RET_ERRNO
				}
				if got := asRoot(uint32(native.ID), number); got != wantAsRoot {
					t.Errorf("as uid 0, call %d (%s) gets %#x, want %#x", number, native.SyscallNumbers[number], got, wantAsRoot)
				}
				if got := verdict(uint32(native.ID), number); got != want {
					t.Errorf("call %d (%s) gets %#x, want %#x", number, native.SyscallNumbers[number], got, want)
				}
				// The same numbers mean other calls in the 32-bit ABIs.
				for _, got := range []uint32{verdict(uint32(arch.I386.ID), number), verdict(uint32(native.ID), number|arch.X32.SeccompMask)} {
					if got&unix.SECCOMP_RET_ACTION_FULL != unix.SECCOMP_RET_ERRNO {
						t.Errorf("call %d of another ABI gets %#x", number, got)
					}
				}
			}
		})
	}
}

func assemble(t *testing.T, allowed []string, user int) (verdict func(architecture uint32, number int) uint32) {
	program, err := filterProgram(allowed, user)
	if err != nil {
		t.Fatal(err)
	}
	machine, err := bpf.NewVM(program)
	if err != nil {
		t.Fatal(err)
	}
	return func(architecture uint32, number int) uint32 {
		// The start of struct seccomp_data, in the byte order that this interpreter loads.
		action, err := machine.Run(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(number)), architecture))
		if err != nil {
			t.Fatal(err)
		}
		return uint32(action)
	}
}

func TestEmptyFilterDoesNotAssemble(t *testing.T) {
	if _, err := filterProgram(nil, 1000); err == nil {
		t.Error("a bundle without a filter would start a command")
	}
}

func TestFilterCannotChange(t *testing.T) {
	s := &spawner{syscalls: []string{"read", "write"}}
	if err := s.confine([]string{"read", "write"}, platform{user: 1000}); err != nil {
		t.Error(err)
	}
	if s.confine([]string{"read"}, platform{user: 1000}) == nil {
		t.Error("a stricter filter was accepted, and can't have been installed")
	}
}
