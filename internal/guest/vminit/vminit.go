// Package vminit turns a bare Linux kernel into a sandbox: it does for a microVM
// what runsc or runc does elsewhere, from inside. Start at [Start].
package vminit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/guest/loopback"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// Start loads the drivers, meets the node, and enters the image. It returns the
// node's stream, on which the session has yet to begin.
func Start() (stream *os.File, boot guestwire.Boot, err error) {
	var root unix.Statfs_t
	if err := unix.Statfs("/", &root); err != nil || root.Type != unix.TMPFS_MAGIC && root.Type != unix.RAMFS_MAGIC {
		return nil, boot, errors.New("init must start in an initramfs")
	}
	if os.Getenv(partedVariable) == "" {
		return nil, boot, partFromKernel()
	}
	unix.Umask(0)
	defer unix.Umask(0o022)
	if err := mountAll(mount{"devtmpfs", "/dev", 0, ""}); err != nil {
		return nil, boot, err
	}
	if err := loadModules(); err != nil {
		return nil, boot, err
	}
	if stream, boot, err = meetNode(); err != nil {
		return nil, boot, fmt.Errorf("meeting the node: %w", err)
	}
	now := unix.NsecToTimespec(boot.Time)
	return stream, boot, errors.Join(
		unix.ClockSettime(unix.CLOCK_REALTIME, &now),
		unix.Sethostname([]byte("sandbox")),
		// Through package syscall, or Go would give commands the limit that it found.
		syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: boot.OpenFiles, Max: boot.OpenFiles}),
		unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}),
		// Linux sizes this by its memory, and pids_max may be more.
		unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}),
		loopback.Up(),
		enterImage(boot),
	)
}

const partedVariable = "GLOVEBOX_PARTED"

// partFromKernel starts the program again, with a root directory that is only its
// own. Init is born sharing the kernel's, and if that became the image, the kernel
// would run the image's modprobe and other helpers with every privilege.
func partFromKernel() error {
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	return syscall.Exec("/init", os.Args, []string{partedVariable + "=1"})
}

func loadModules() error {
	modules, _ := filepath.Glob("/" + guestwire.ModulesDirectory + "/*") // The pattern is well formed.
	for _, path := range modules {
		module, err := os.Open(path)
		if err != nil {
			return err
		}
		flags := 0
		if filepath.Ext(path) != ".ko" {
			flags = unix.MODULE_INIT_COMPRESSED_FILE
		}
		if err := errors.Join(unix.FinitModule(int(module.Fd()), "", flags), module.Close(), os.Remove(path)); err != nil {
			return fmt.Errorf("loading %s: %w", path, err)
		}
	}
	return nil
}

// openPort has no deadline of its own: the node stops a machine that takes too long.
func openPort() (*os.File, error) {
	// The port's file appears a moment after its driver, and works a moment after that.
	for ; ; time.Sleep(time.Millisecond) {
		ports, _ := filepath.Glob("/dev/vport*") // The pattern is well formed.
		if len(ports) == 0 {
			continue
		}
		if port, err := os.OpenFile(ports[0], os.O_RDWR, 0); !errors.Is(err, unix.ENXIO) {
			return port, err
		}
	}
}

func meetNode() (*os.File, guestwire.Boot, error) {
	var boot guestwire.Boot
	port, err := openPort()
	if err != nil {
		return nil, boot, err
	}
	// A write waits until the host's end is connected. A read would take that for the end.
	frames := guestwire.NewStream(port)
	if err := frames.Send(guestwire.FrameHello, guestwire.Hello{Major: guestwire.Major}); err != nil {
		return nil, boot, err
	}
	err = frames.Expect(guestwire.FrameBoot, &boot)
	return port, boot, err
}
