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
	p = platform{user: ownUser, limits: &containerLimits{}, refresh: func(string) {}}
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
		currentTasks,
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

// containerLimits are those of a guest that can make no cgroup: all that the
// container's own counts, beyond the guest's share, is against the limits.
type containerLimits struct {
	herds
	containerCounters
	// capped is for a container whose cgroup the guest may write, and must: a pod's spec has no limit on tasks.
	capped bool
	fd     int
	bundle guestwire.Bundle
	// own is the guest's share.
	own          usage
	kills, forks rising
}

// spareTasks keeps a kernel's cap on tasks above the one that is metered, for the guest's own threads.
const spareTasks = 16

func (l *containerLimits) apply(bundle guestwire.Bundle) (err error) {
	if l.fd <= 0 {
		if l.containerCounters = legacyCounters; unifiedCgroups() {
			l.containerCounters = unifiedCounters
		}
		if l.fd, err = unix.Open(cgroupRoot, unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
			return fmt.Errorf("opening the container's cgroup: %w", err)
		}
	}
	if l.own, err = l.read(l.fd); err != nil {
		return err
	}
	l.bundle, l.kills, l.forks = bundle, rising(l.own.oomKills), rising(l.own.refusedForks)
	if !l.capped {
		return nil
	}
	err = writeSetting(filepath.Join(cgroupRoot, filepath.Dir(l.tasks.file), "pids.max"), l.own.tasks+bundle.PIDsMax+spareTasks)
	if err == nil && unifiedCgroups() {
		// At the pod's own limit, which is higher, the kernel would kill the guest too.
		err = writeSetting(cgroupRoot+"/memory.max", l.own.anonymousBytes+bundle.MemoryBytes*3/2)
	}
	return err
}

func (c containerCounters) read(fd int) (now usage, err error) {
	read := func(what counter) int64 {
		value, readErr := what.read(fd)
		err = errors.Join(err, readErr)
		return value
	}
	now = usage{read(c.tasks), read(c.refusedForks), read(c.anonymousBytes), read(c.sharedBytes), read(c.oomKills)}
	return now, err
}

func (l *containerLimits) held() (memoryBytes, tasks int64, _ error) {
	if l.fd <= 0 {
		return 0, 0, nil
	}
	now, err := l.read(l.fd)
	return now.anonymousBytes - l.own.anonymousBytes + now.sharedBytes, now.tasks - l.own.tasks, err
}

// Here a kernel that runs out may kill the guest, so even an idle process is watched closely.
func (*containerLimits) nextReading(onlyBackground bool) time.Duration {
	if onlyBackground {
		return 2 * meterInterval
	}
	return meterInterval
}

func (l *containerLimits) breach() (guestwire.Breach, error) {
	now, err := l.read(l.fd)
	if err != nil {
		return "", err
	}
	switch killed, refused := l.kills.to(now.oomKills), l.forks.to(now.refusedForks); {
	case refused, now.tasks-l.own.tasks > l.bundle.PIDsMax:
		return guestwire.BreachPIDs, nil
	case killed, now.anonymousBytes-l.own.anonymousBytes+now.sharedBytes > l.bundle.MemoryBytes:
		return guestwire.BreachMemory, nil
	}
	return "", nil
}

func (l *containerLimits) refusal() (guestwire.Breach, error) { return l.breach() }
