package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/guest/pod"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// inPod leaves the pod's network and starts again, so that all its threads are in
// the new one and none has the capabilities that leaving took. Its last argument
// is then the descriptor of its one tie to the old.
func inPod(args []string) (p platform, err error) {
	var told guestwire.Pod
	if len(args) == 0 || json.Unmarshal([]byte(args[0]), &told) != nil {
		return p, errOutsideSandbox
	}
	p = platform{user: guestwire.PodUser, refresh: func(string) {}}
	var listener net.Listener
	if len(args) == 2 {
		listener, err = inheritListener(args[1])
		p.limits = &containerLimits{capped: true}
	} else {
		listener, err = leaveNetwork(told)
		p.limits, p.noLoopback = &containerLimits{}, true
	}
	if err != nil {
		return p, err
	}
	if pod.OnGVisor() {
		if p.noLoopback {
			return p, errors.New("under gVisor the guest needs CAP_SYS_ADMIN, which reaches only gVisor's kernel; let the namespace's pods add it")
		}
		p.limits, p.ownCgroups = &gvisorLimits{}, true
	} else {
		startSpareThreads()
	}
	p.stream = acceptAttachments(listener, &guestwire.Doorkeeper{Key: told.Key, SandboxID: told.SandboxID})
	return p, lowerLimits()
}

// lowerLimits sets what other drivers put in a runtime's spec.
func lowerLimits() error {
	var files syscall.Rlimit
	if err := syscall.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil {
		return err
	}
	most := min(files.Max, guestwire.MaxOpenFiles)
	return errors.Join(syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: most, Max: most}), syscall.Setrlimit(unix.RLIMIT_CORE, &syscall.Rlimit{}))
}

// leaveNetwork returns only if the guest may not, and must make do with the filter.
func leaveNetwork(told guestwire.Pod) (net.Listener, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: guestwire.AttachSocket})
	if err != nil {
		return nil, err
	}
	failed := make(chan error)
	go func() {
		// The thread ends with this goroutine, and whatever was done to it too.
		runtime.LockOSThread()
		switch err := pod.Isolate(told.Scratch); {
		case errors.Is(err, pod.ErrUnprivileged):
			if err := installFilter(onlyUnixSockets); err != nil {
				failed <- fmt.Errorf("commands can be kept from the network by neither a namespace nor a filter: %w", err)
			} else {
				failed <- pod.SealByMode()
			}
		case err != nil:
			failed <- err
		default:
			failed <- startAgain(listener)
		}
	}()
	return listener, <-failed
}

func startAgain(listener *net.UnixListener) error {
	file, err := listener.File()
	if err != nil {
		return err
	}
	defer file.Close()
	for _, capability := range []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN} {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			return fmt.Errorf("dropping capability %d: %w", capability, err)
		}
	}
	if _, err := unix.FcntlInt(file.Fd(), unix.F_SETFD, 0); err != nil {
		return err
	}
	// The pod's variables are the image's, and some steer Go's runtime.
	return unix.Exec(ownProgram, append(os.Args, fmt.Sprint(file.Fd())), nil)
}

func inheritListener(descriptor string) (net.Listener, error) {
	fd, err := strconv.ParseUint(descriptor, 10, 31)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), guestwire.AttachSocket)
	defer file.Close()
	return net.FileListener(file)
}

// install copies this program, for a container of another image to run.
func install(path string) error {
	program, err := os.ReadFile(ownProgram)
	if err != nil {
		return err
	}
	return os.WriteFile(path, program, 0o555) //nolint:gosec // It is there to be run.
}
