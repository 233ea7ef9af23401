package guest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

const cgroupRoot = "/sys/fs/cgroup"

// cgroup holds all the processes of one command, however they detach themselves.
type cgroup struct {
	path        string
	fd          int
	memoryLimit int64
	// inheritedScratch is the memory that earlier commands left in files.
	inheritedScratch int64
	// headroom is the least memory that was left at the last reading.
	headroom int64
}

func newCgroup(name string, bundle guestwire.Bundle) (*cgroup, error) {
	c := &cgroup{path: filepath.Join(cgroupRoot, name), memoryLimit: bundle.MemoryBytes}
	var err error
	if c.inheritedScratch, err = scratchBytes(); err != nil {
		return nil, err
	}
	if err := os.Mkdir(c.path, 0o755); err != nil {
		return nil, err
	}
	// gVisor doesn't enforce memory.max, but runtimes size their heaps by it.
	err = errors.Join(c.write("pids.max", bundle.PIDsMax), c.write("memory.max", bundle.MemoryBytes))
	if err == nil {
		c.fd, err = unix.Open(c.path, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, errors.Join(err, unix.Rmdir(c.path))
	}
	return c, nil
}

// breach names the limit that the command has passed, if any.
func (c *cgroup) breach() (guestwire.Breach, error) {
	if refused, err := c.forkRefused(); err != nil {
		return "", err
	} else if refused {
		return guestwire.BreachPIDs, nil
	}
	if over, err := c.overMemory(); err != nil || !over {
		return "", err
	}
	return guestwire.BreachMemory, nil
}

func (c *cgroup) forkRefused() (bool, error) {
	refusals, err := c.read("pids.events", "max ")
	return refusals > 0, err
}

// remove kills every process in the cgroup, and returns once they are gone. It
// has no deadline of its own: the node stops a sandbox that takes too long.
func (c *cgroup) remove() error {
	defer unix.Close(c.fd)
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, meterInterval) {
		if err := unix.Rmdir(c.path); !errors.Is(err, unix.EBUSY) {
			return err
		}
		if err := c.write("cgroup.kill", 1); err != nil {
			return err
		}
		time.Sleep(pause)
	}
}

// The next two use bare system calls: each one is dear under gVisor, and
// package os would add several to every reading.

func (c *cgroup) write(file string, value int64) error {
	fd, err := unix.Open(filepath.Join(c.path, file), unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(fd)
		_, err = unix.Write(fd, strconv.AppendInt(nil, value, 10))
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", file, err)
	}
	return nil
}

func (c *cgroup) read(file, prefix string) (int64, error) {
	var buffer [64]byte
	var n int
	fd, err := unix.Openat(c.fd, file, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(fd)
		n, err = unix.Read(fd, buffer[:])
	}
	if err != nil {
		return 0, fmt.Errorf("reading %s: %w", file, err)
	}
	return strconv.ParseInt(strings.TrimSpace(strings.TrimPrefix(string(buffer[:n]), prefix)), 10, 64)
}
