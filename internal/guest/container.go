package guest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// spareThreads are started ahead of need. Commands share the container's cap on
// tasks with the guest, and Go gives up if it can't start a thread.
const spareThreads = 12

func inContainer() (p platform, err error) {
	tether, err := new(net.Dialer).DialContext(context.Background(), "unix", guestwire.TetherSocket)
	if err != nil {
		return p, err
	}
	// The workspace is the host's own mount, so no cache stands between them.
	p = platform{user: ownUser, enclose: newWholeContainer, refresh: func(string) {}}
	if p.stream, err = inherit(0, 1); err != nil {
		return p, err
	}
	go func() {
		_, _ = tether.Read(make([]byte, 1)) // Whatever ends the read, the node has gone.
		p.stream.Close()
	}()
	// Commands have our uid, and the kernel shields PID 1 only from signals that it
	// doesn't handle. Go handles them all. Ignoring them would pass on to commands.
	signal.Notify(make(chan os.Signal, 1))
	startSpareThreads()
	return p, nil
}

func startSpareThreads() {
	runtime.GOMAXPROCS(2)
	var locked sync.WaitGroup
	locked.Add(spareThreads)
	for range spareThreads {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		}()
	}
	locked.Wait()
}

// containerCounters are those of the container's cgroup.
type containerCounters struct {
	tasks, refusedForks, anonymousBytes, sharedBytes, oomKills counter
}

var (
	unifiedCounters = containerCounters{
		counter{file: "pids.current"},
		refusedForks,
		counter{"memory.stat", "anon "},
		counter{"memory.stat", "shmem "},
		oomKills,
	}
	legacyCounters = containerCounters{
		counter{file: "pids/pids.current"},
		counter{"pids/pids.events", "max "},
		counter{"memory/memory.stat", "rss "},
		counter{"memory/memory.stat", "shmem "},
		counter{"memory/memory.oom_control", "oom_kill "},
	}
)

// usage is one reading of them.
type usage struct {
	tasks, refusedForks, anonymousBytes, sharedBytes, oomKills int64
}

// wholeContainer is the enclosure of a guest that can make no cgroup: every
// process but the guest is the command's.
type wholeContainer struct {
	containerCounters
	fd     int
	bundle guestwire.Bundle
	// before is the guest's own share, and what earlier commands ran into.
	before usage
}

func newWholeContainer(_ string, bundle guestwire.Bundle) (enclosure, error) {
	return openContainer(bundle)
}

func openContainer(bundle guestwire.Bundle) (_ *wholeContainer, err error) {
	c := &wholeContainer{containerCounters: legacyCounters, bundle: bundle}
	if unifiedCgroups() {
		c.containerCounters = unifiedCounters
	}
	if c.fd, err = unix.Open(cgroupRoot, unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		return nil, fmt.Errorf("opening the container's cgroup: %w", err)
	}
	if c.before, err = c.read(); err != nil {
		return nil, errors.Join(err, unix.Close(c.fd))
	}
	return c, nil
}

func (c *wholeContainer) read() (now usage, err error) {
	read := func(what counter) int64 {
		value, readErr := what.read(c.fd)
		err = errors.Join(err, readErr)
		return value
	}
	now = usage{read(c.tasks), read(c.refusedForks), read(c.anonymousBytes), read(c.sharedBytes), read(c.oomKills)}
	return now, err
}

func (*wholeContainer) admit(*syscall.SysProcAttr) {}

func (*wholeContainer) nextReading() time.Duration { return meterInterval }

func (c *wholeContainer) breach() (guestwire.Breach, error) {
	now, err := c.read()
	switch {
	case err != nil:
		return "", err
	case now.refusedForks > c.before.refusedForks, now.tasks-c.before.tasks > c.bundle.PIDsMax:
		return guestwire.BreachPIDs, nil
	case now.oomKills > c.before.oomKills, now.anonymousBytes-c.before.anonymousBytes+now.sharedBytes > c.bundle.MemoryBytes:
		return guestwire.BreachMemory, nil
	}
	return "", nil
}

func (c *wholeContainer) refusal() (guestwire.Breach, error) { return c.breach() }

func (c *wholeContainer) remove() error {
	defer unix.Close(c.fd)
	return retrying(func() (bool, error) {
		// To every process but us, zombies too.
		err := unix.Kill(-1, unix.SIGKILL)
		if errors.Is(err, unix.ESRCH) {
			return true, nil
		}
		return false, err
	})
}

// spareTasks keeps a kernel's cap on tasks above the one that is metered, for the guest's own threads.
const spareTasks = 16

// newCappedContainer is for a container whose cgroup the guest may write, and must:
// a pod's spec has no limit on tasks.
func newCappedContainer(_ string, bundle guestwire.Bundle) (enclosure, error) {
	c, err := openContainer(bundle)
	if err != nil {
		return nil, err
	}
	err = writeSetting(filepath.Join(cgroupRoot, filepath.Dir(c.tasks.file), "pids.max"), c.before.tasks+bundle.PIDsMax+spareTasks)
	if err == nil && unifiedCgroups() {
		// At the pod's own limit, which is higher, the kernel would kill the guest too.
		err = writeSetting(cgroupRoot+"/memory.max", c.before.anonymousBytes+bundle.MemoryBytes*3/2)
	}
	if err != nil {
		return nil, errors.Join(err, unix.Close(c.fd))
	}
	return c, nil
}
