package guest

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	// controllers are those that a cgroup hands down.
	controllers = "+memory +pids"
)

func unifiedCgroups() bool { return unix.Access(cgroupRoot+"/cgroup.controllers", unix.F_OK) == nil }

// cgroup is most of an enclosure, for a guest that has its kernel to itself.
type cgroup struct {
	path string
	fd   int
}

func newCgroup(name string, bundle guestwire.Bundle) (*cgroup, error) {
	c := &cgroup{path: filepath.Join(cgroupRoot, name)}
	if err := os.Mkdir(c.path, 0o755); err != nil {
		return nil, err
	}
	// gVisor doesn't enforce memory.max, but runtimes size their heaps by it.
	err := errors.Join(writeSetting(c.path+"/pids.max", bundle.PIDsMax), writeSetting(c.path+"/memory.max", bundle.MemoryBytes))
	if err == nil {
		c.fd, err = unix.Open(c.path, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, errors.Join(err, unix.Rmdir(c.path))
	}
	return c, nil
}

func (c *cgroup) admit(process *syscall.SysProcAttr) {
	process.UseCgroupFD, process.CgroupFD = true, c.fd
}

func (c *cgroup) refusal() (guestwire.Breach, error) {
	if refused, err := refusedForks.read(c.fd); err != nil || refused == 0 {
		return "", err
	}
	return guestwire.BreachPIDs, nil
}

func (c *cgroup) remove() error {
	defer unix.Close(c.fd)
	return retrying(func() (bool, error) {
		if err := unix.Rmdir(c.path); !errors.Is(err, unix.EBUSY) {
			return true, err
		}
		return false, writeSetting(c.path+"/cgroup.kill", 1)
	})
}
