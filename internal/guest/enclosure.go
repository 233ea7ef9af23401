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

// meterInterval is the usual time between two readings of a command's use.
const meterInterval = 10 * time.Millisecond

// enclosure holds all the processes of one command, however they detach themselves.
type enclosure interface {
	// admit makes a new process start inside.
	admit(*syscall.SysProcAttr)
	// breach names the limit that the command has passed, if any.
	breach() (guestwire.Breach, error)
	// nextReading says how soon to ask again.
	nextReading() time.Duration
	// refusal names the limit that the kernel has held the command to, if any.
	// That often ends a program before the next reading.
	refusal() (guestwire.Breach, error)
	// remove kills every process, and returns once they are gone. It has no
	// deadline of its own: the node stops a sandbox that takes too long.
	remove() error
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
