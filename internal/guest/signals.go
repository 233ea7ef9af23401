package guest

import (
	"os"
	"os/signal"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The signals that Linux leaves to programs, less the three that Go's runtime keeps.
const firstRealTimeSignal, lastSignal = 35, 64

// dropSignalHandlers gives the signals that the guest never gets their default action.
// Go resets each handler in each child, and every system call is dear under gVisor.
func dropSignalHandlers() error {
	unused := []syscall.Signal{
		unix.SIGCHLD, unix.SIGWINCH, unix.SIGHUP, unix.SIGINT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGVTALRM, unix.SIGXCPU, unix.SIGPWR,
	}
	for number := syscall.Signal(firstRealTimeSignal); number <= lastSignal; number++ {
		unused = append(unused, number)
	}
	// A struct sigaction of zeros is the default action, on every architecture.
	var defaultAction [4]uint64
	const maskBytes = 8
	for _, number := range unused {
		// Only this makes the runtime forget its handler. Commands would inherit the ignoring.
		signal.Ignore(number)
		if _, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(number), uintptr(unsafe.Pointer(&defaultAction)), 0, maskBytes, 0, 0); errno != 0 {
			return os.NewSyscallError("rt_sigaction", errno)
		}
	}
	return nil
}
