package probe

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const chunkBytes = 1 << 20

// notice is how long a workload that has passed its limit waits to be killed.
const notice = 3 * time.Second

// Workload runs one, in a sandbox. One that measures prints a number.
func Workload(name string, out io.Writer) error {
	if directory, _ := os.Getwd(); directory != sandbox.WorkspaceRoot {
		return errors.New("a node runs this in a sandbox, to probe a RuntimeClass")
	}
	var system unix.Sysinfo_t
	if err := unix.Sysinfo(&system); err != nil {
		return err
	}
	var measured any
	switch name {
	case "uptime":
		measured = system.Uptime
	case "total-memory":
		measured = system.Totalram * uint64(system.Unit)
	case "spin":
		measured = shareOfCore()
	case "fill-temporary":
		defer os.Remove("/tmp/filler")
		measured = fill("/tmp/filler", 2*limits.TemporaryBytes, io.Discard)
	default:
		return overstep(name, out)
	}
	_, err := fmt.Fprint(out, measured)
	return err
}

func overstep(name string, out io.Writer) error {
	switch name {
	case "allocate":
		// Short of the pod's own limit, at which the kernel would end the sandbox.
		defer runtime.KeepAlive(bytes.Repeat([]byte{1}, int(limits.MemoryBytes*5/4)))
	case "threads":
		for range 2 * limits.PIDsMax {
			go func() {
				runtime.LockOSThread()
				time.Sleep(notice)
			}()
		}
	case "fill-workspace":
		fill("filler", 2*limits.WorkspaceBytes, out)
	case "make-files":
		_ = os.Remove("filler") // What is left shows in the result.
		for i := range 4 * limits.InodesMax {
			_ = os.WriteFile(fmt.Sprint(i), nil, 0o600)
		}
	default:
		return fmt.Errorf("there is no workload %.40q", name)
	}
	time.Sleep(notice)
	return nil
}

// shareOfCore spins, and counts the time in which it was running. It goes by the
// clock on the wall, since gVisor's count of CPU time is only a sample.
func shareOfCore() float64 {
	const length, longestStep = 2 * time.Second, 20 * time.Millisecond
	var running, last time.Duration
	for began := time.Now(); last < length; {
		// Other work takes a core away for a few milliseconds, and a quota for most of a tenth of a second.
		now := time.Since(began)
		if now-last < longestStep {
			running += now - last
		}
		last = now
	}
	return float64(running) / float64(last)
}

// fill writes up to so many bytes, with a dot for each chunk, and returns how many fitted.
func fill(path string, most sandbox.Bytes, progress io.Writer) (written int) {
	file, err := os.Create(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	for chunk := make([]byte, chunkBytes); err == nil && written < int(most); {
		var n int
		if n, err = file.Write(chunk); err == nil {
			_, err = io.WriteString(progress, ".")
		}
		written += n
	}
	return written
}
