package guest

import (
	"bytes"
	"fmt"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// meterInterval is the usual time between two readings of the sandbox's use.
const meterInterval = 10 * time.Millisecond

// limits is how one platform holds all that runs to the sandbox's limits. The
// [meter] makes one call at a time.
type limits interface {
	// apply is called while nothing runs, before something does.
	apply(guestwire.Bundle) error
	enclose(serial int64, background bool) (enclosure, error)
	// breach names the limit that all together have passed, if any.
	breach() (guestwire.Breach, error)
	// nextReading says how soon to ask again. While only background processes run,
	// which may be for hours, that is as late as is safe.
	nextReading(onlyBackground bool) time.Duration
	// refusal is the cheap part of breach: it names the limit that the kernel has
	// held anything to since either was last called.
	refusal() (guestwire.Breach, error)
	// held measures what counts against the limits. It may come before the first apply.
	held() (memoryBytes, tasks int64, err error)
}

// enclosure holds all the processes of one command, however they detach themselves.
type enclosure interface {
	// spawn starts the first of them.
	spawn(s *spawner, program string, argv []string, attributes *syscall.ProcAttr) (child, error)
	// share measures its use of what a limit is on, to compare with the others'.
	share(of guestwire.Breach) (int64, error)
	// remembers reports whether that share counts processes that have just ended.
	remembers(of guestwire.Breach) bool
	isEmpty() (bool, error)
	// empty kills every process, and returns once they are gone. It has no
	// deadline of its own: the node stops a sandbox that takes too long.
	empty() error
	// close follows empty. Like share, it is one of the meter's calls.
	close() error
}

// rising is the last reading of a count of refusals.
type rising int64

// to takes a new reading, and reports whether it is higher.
func (r *rising) to(now int64) (rose bool) {
	rose, *r = now > int64(*r), rising(now)
	return rose
}

func refusalOf(oomKill, refusedFork bool) guestwire.Breach {
	switch {
	case oomKill:
		return guestwire.BreachMemory
	case refusedFork:
		return guestwire.BreachPIDs
	}
	return ""
}

// retrying calls attempt, ever less often, until it is done or fails.
func retrying(attempt func() (done bool, err error)) error {
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, meterInterval) {
		if done, err := attempt(); done || err != nil {
			return err
		}
		time.Sleep(pause)
	}
}

// counter is a number in a cgroup's file: all of the file, or what follows a key.
type counter struct{ file, key string }

var refusedForks = counter{"pids.events", "max "}

// read uses bare system calls: each one is dear under gVisor, and package os
// would add several to every reading.
func (c counter) read(directoryFD int) (int64, error) {
	var buffer [2048]byte
	var n int
	fd, err := unix.Openat(directoryFD, c.file, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(fd)
		n, err = unix.Read(fd, buffer[:])
	}
	if err != nil {
		return 0, fmt.Errorf("reading %s: %w", c.file, err)
	}
	for line := range bytes.Lines(buffer[:n]) {
		if value, ok := bytes.CutPrefix(line, []byte(c.key)); ok {
			return strconv.ParseInt(string(bytes.TrimSpace(value)), 10, 64)
		}
	}
	return 0, fmt.Errorf("%s has no counter %q", c.file, c.key)
}

// writeSetting writes one of the kernel's files.
func writeSetting(path string, value any) error {
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(fd)
		_, err = unix.Write(fd, fmt.Append(nil, value))
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}
