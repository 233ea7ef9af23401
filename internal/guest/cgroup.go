package guest

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	// commandsCgroup is above the cgroup of each command and process, and has the limits that they share.
	commandsCgroup = cgroupRoot + "/commands"
	// controllers are those that a cgroup hands down.
	controllers = "+memory +pids"
)

var (
	currentTasks  = counter{file: "pids.current"}
	peakTasks     = counter{file: "pids.peak"}
	currentMemory = counter{file: "memory.current"}
)

var errOtherLimits = errors.New("the limits differ from those in force")

func unifiedCgroups() bool { return unix.Access(cgroupRoot+"/cgroup.controllers", unix.F_OK) == nil }

// cgroupTree is most of the limits of a guest that has its kernel to itself.
type cgroupTree struct {
	// fd is that of [commandsCgroup], once the first bundle has made it.
	fd       int
	bundle   guestwire.Bundle
	children []*cgroup
	// closed counts those that have gone.
	closed int64
}

func (t *cgroupTree) apply(bundle guestwire.Bundle) (err error) {
	if t.fd != 0 {
		if bundle.MemoryBytes != t.bundle.MemoryBytes || bundle.PIDsMax != t.bundle.PIDsMax {
			return errOtherLimits
		}
		return nil
	}
	if err := errors.Join(
		writeSetting(cgroupRoot+"/cgroup.subtree_control", controllers),
		os.Mkdir(commandsCgroup, 0o755),
		writeSetting(commandsCgroup+"/cgroup.subtree_control", controllers),
	); err != nil {
		return err
	}
	t.bundle = bundle
	t.fd, err = t.limit(commandsCgroup)
	return err
}

// limit sets a cgroup's limits, and opens it. gVisor doesn't enforce memory.max,
// and a child's limits add nothing to its parent's, but runtimes size themselves by both.
func (t *cgroupTree) limit(path string) (fd int, err error) {
	if err := errors.Join(writeSetting(path+"/pids.max", t.bundle.PIDsMax), writeSetting(path+"/memory.max", t.bundle.MemoryBytes)); err != nil {
		return 0, err
	}
	return unix.Open(path, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
}

func (t *cgroupTree) newChild(serial int64) (_ *cgroup, err error) {
	c := &cgroup{tree: t, path: fmt.Sprintf("%s/%d", commandsCgroup, serial)}
	if err := os.Mkdir(c.path, 0o755); err != nil {
		return nil, err
	}
	if c.fd, err = t.limit(c.path); err != nil {
		return nil, errors.Join(err, unix.Rmdir(c.path))
	}
	t.children = append(t.children, c)
	return c, nil
}

// sum adds up a counter of the children.
func (t *cgroupTree) sum(what counter) (total int64, _ error) {
	for _, c := range t.children {
		value, err := what.read(c.fd)
		if err != nil {
			return 0, err
		}
		total += value
	}
	return total, nil
}

// cgroup is the enclosure in such a tree.
type cgroup struct {
	tree *cgroupTree
	path string
	fd   int
}

func (c *cgroup) spawn(s *spawner, program string, argv []string, attributes *syscall.ProcAttr) (child, error) {
	attributes.Sys.UseCgroupFD, attributes.Sys.CgroupFD = true, c.fd
	return s.spawn(program, argv, attributes)
}

func (c *cgroup) share(of guestwire.Breach) (int64, error) {
	if of == guestwire.BreachPIDs {
		return c.tasksAtRefusal()
	}
	return currentMemory.read(c.fd)
}

// tasksAtRefusal is the most that it can have had when the tree was full. A burst of
// threads is often over by the next reading, which would find a bystander the largest.
func (c *cgroup) tasksAtRefusal() (int64, error) {
	now, err := currentTasks.read(c.fd)
	peak, peakErr := peakTasks.read(c.fd)
	// Linux before 6.1 keeps no peak.
	if err != nil || peakErr != nil {
		return now, err
	}
	all, err := currentTasks.read(c.tree.fd)
	return min(peak, now+max(c.tree.bundle.PIDsMax-all, 0)), err
}

func (c *cgroup) remembers(of guestwire.Breach) bool {
	peak, err := peakTasks.read(c.fd)
	return of == guestwire.BreachPIDs && err == nil && peak > 0
}

func (c *cgroup) isEmpty() (bool, error) {
	tasks, err := currentTasks.read(c.fd)
	return tasks == 0, err
}

func (c *cgroup) empty() error {
	return retrying(func() (bool, error) {
		if done, err := c.isEmpty(); done || err != nil {
			return done, err
		}
		return false, writeSetting(c.path+"/cgroup.kill", 1)
	})
}

func (c *cgroup) close() error {
	defer unix.Close(c.fd)
	c.tree.children = slices.DeleteFunc(c.tree.children, func(other *cgroup) bool { return other == c })
	c.tree.closed++
	return retrying(func() (bool, error) {
		if err := unix.Rmdir(c.path); !errors.Is(err, unix.EBUSY) {
			return true, err
		}
		return false, nil
	})
}
