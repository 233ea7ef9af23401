package jail

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Main builds the jail around this process, and replaces it by the prisoner. It
// returns only an error. The mounts end with the namespace, so there is nothing to undo.
func Main(args []string) error {
	var p plan
	if os.Getpid() != 1 || len(args) != 1 || json.Unmarshal([]byte(args[0]), &p) != nil || len(p.Argv) == 0 {
		return errors.New("only a node starts a jail")
	}
	// Capabilities and the parent-death signal belong to a thread.
	runtime.LockOSThread()
	if err := p.enter(); err != nil {
		return err
	}
	for capability := uintptr(0); p.Powerless; capability++ {
		// What is out of this set, the exec takes away.
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) && capability > 0 {
			break
		} else if err != nil {
			return fmt.Errorf("dropping capability %d: %w", capability, err)
		}
	}
	// The node's Go raised its own soft limit, and lowers it again for children.
	var files syscall.Rlimit
	err := syscall.Getrlimit(unix.RLIMIT_NOFILE, &files)
	if err := errors.Join(err,
		syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: files.Max, Max: files.Max}),
		unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}),
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
		unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0),
	); err != nil {
		return err
	}
	return fmt.Errorf("running %s: %w", p.Argv[0], syscall.Exec(p.Argv[0], p.Argv, nil))
}

func (p *plan) enter() error {
	// Any directory that we may enter will do to build on.
	const site, inert = "/dev", unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if err := cmp.Or(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""), unix.Mount("tmpfs", site, "tmpfs", inert, "size=64k,mode=755")); err != nil {
		return fmt.Errorf("making the root: %w", err)
	}
	for i, target := range p.Targets {
		if err := attach(p.FirstFD+i, site+target); err != nil {
			return fmt.Errorf("attaching %s: %w", target, err)
		}
	}
	if err := cmp.Or(os.Mkdir(site+"/proc", 0o755), unix.Mount("proc", site+"/proc", "proc", inert|unix.MS_RDONLY, "")); err != nil {
		return fmt.Errorf("mounting /proc: %w; that needs a /proc with nothing mounted over it, which containers lack", err)
	}
	if err := cmp.Or(unix.Chdir(site), unix.PivotRoot(".", "."), unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/")); err != nil {
		return fmt.Errorf("leaving the host's root: %w", err)
	}
	return os.NewSyscallError("sealing the root", unix.Mount("", "/", "", unix.MS_REMOUNT|unix.MS_RDONLY|inert, ""))
}

func attach(fd int, target string) error {
	defer unix.Close(fd)
	var source unix.Stat_t
	if err := unix.Fstat(fd, &source); err != nil {
		return err
	}
	if _, err := os.Lstat(target); err != nil {
		if source.Mode&unix.S_IFMT == unix.S_IFDIR {
			err = os.MkdirAll(target, 0o755)
		} else {
			err = cmp.Or(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, nil, 0o600))
		}
		if err != nil {
			return err
		}
	}
	return unix.MoveMount(fd, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
