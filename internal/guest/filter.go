package guest

import (
	"fmt"
	"slices"
	"unsafe"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// firstRecentCall is the number, on every architecture, of the first call that
// Linux has gained since 5.0. Programs expect these to be missing, and fall back
// on ENOSYS; on EPERM many give up.
const firstRecentCall = 424

// chownCalls succeed without effect for a command that is uid 0. It has no
// capability, but tar and cp see its uid, try to restore owners, and would fail.
var chownCalls = []string{"chown", "fchown", "lchown", "fchownat"}

// filterProgram denies every call that is not allowed.
func filterProgram(allowed []string, user int) ([]bpf.Instruction, error) {
	native, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	var passed, feigned []string
	for _, name := range allowed {
		if _, exists := native.SyscallNames[name]; exists && user == 0 && slices.Contains(chownCalls, name) {
			feigned = append(feigned, name)
		} else if exists {
			passed = append(passed, name)
		}
	}
	// The library has no action for any errno but EPERM, so those come after it.
	const placeholder = seccomp.ActionTrap
	policy := seccomp.Policy{DefaultAction: seccomp.ActionErrno}
	// A BPF jump reaches 255 instructions, and each group ends in its own return.
	for names := range slices.Chunk(passed, 200) {
		policy.Syscalls = append(policy.Syscalls, seccomp.SyscallGroup{Action: seccomp.ActionAllow, Names: names})
	}
	if len(feigned) > 0 {
		policy.Syscalls = append(policy.Syscalls, seccomp.SyscallGroup{Action: placeholder, Names: feigned})
	}
	program, err := policy.Assemble()
	if err != nil {
		return nil, err
	}
	if i := slices.Index(program, bpf.Instruction(bpf.RetConstant{Val: uint32(placeholder)})); i >= 0 {
		program[i] = returnErrno(0)
	}
	// The last instruction is the default, where the call's number is still loaded.
	return append(program[:len(program)-1],
		bpf.JumpIf{Cond: bpf.JumpGreaterOrEqual, Val: firstRecentCall, SkipFalse: 1},
		returnErrno(unix.ENOSYS),
		returnErrno(unix.EPERM),
	), nil
}

// noUserNamespaces makes programs fall back from clone3 to clone, whose flags it
// can see. The filter proper, which follows it, refuses other architectures' calls.
var noUserNamespaces = []bpf.Instruction{
	bpf.LoadAbsolute{Off: callNumberOffset, Size: 4},
	bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.SYS_CLONE3, SkipFalse: 1},
	returnErrno(unix.ENOSYS),
	bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.SYS_CLONE, SkipFalse: 3},
	bpf.LoadAbsolute{Off: firstArgumentOffset, Size: 4},
	bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: unix.CLONE_NEWUSER, SkipFalse: 1},
	returnErrno(unix.EPERM),
	bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW},
}

// onlyUnixSockets stands in for a network namespace. It denies io_uring too, which
// makes sockets without the call.
var onlyUnixSockets = []bpf.Instruction{
	bpf.LoadAbsolute{Off: callNumberOffset, Size: 4},
	bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.SYS_IO_URING_SETUP, SkipFalse: 1},
	returnErrno(unix.ENOSYS),
	bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.SYS_SOCKET, SkipFalse: 3},
	bpf.LoadAbsolute{Off: firstArgumentOffset, Size: 4},
	bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.AF_UNIX, SkipTrue: 1},
	returnErrno(unix.EAFNOSUPPORT),
	bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW},
}

// Places in struct seccomp_data.
const (
	callNumberOffset    = 0
	firstArgumentOffset = 16
)

func returnErrno(errno unix.Errno) bpf.Instruction {
	return bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

// installFilter puts the calling thread, and no other, under the program.
func installFilter(program []bpf.Instruction) error {
	raw, err := bpf.Assemble(program)
	if err != nil {
		return err
	}
	filter := make([]unix.SockFilter, len(raw))
	for i, instruction := range raw {
		filter[i] = unix.SockFilter{Code: instruction.Op, Jt: instruction.Jt, Jf: instruction.Jf, K: instruction.K}
	}
	if err := seccomp.SetNoNewPrivs(); err != nil {
		return fmt.Errorf("forbidding new privileges: %w", err)
	}
	header := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&header))); errno != 0 {
		return fmt.Errorf("installing the syscall filter: %w", errno)
	}
	return nil
}
