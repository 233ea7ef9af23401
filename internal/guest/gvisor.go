package guest

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

func onGVisor(args []string) (p platform, err error) {
	if len(args) != 1 {
		return p, errOutsideSandbox
	}
	user, err := strconv.ParseUint(args[0], 10, 31)
	if err != nil {
		return p, err
	}
	// The lookup is the point, whatever it finds.
	p = platform{user: int(user), ownCgroups: true, enclose: newMeteredCgroup, refresh: func(path string) { _, _ = os.Stat(path) }}
	p.stream, err = inherit(3, 4)
	return p, err
}

// meteredCgroup is the enclosure on gVisor, which leaves memory to the guest.
type meteredCgroup struct {
	*cgroup
	memoryLimit int64
	// inheritedScratch is the memory that earlier commands left in files.
	inheritedScratch int64
	// headroom is the least memory that was left at the last reading.
	headroom int64
}

func newMeteredCgroup(name string, bundle guestwire.Bundle) (enclosure, error) {
	scratch, err := scratchBytes()
	if err != nil {
		return nil, err
	}
	group, err := newCgroup(name, bundle)
	return &meteredCgroup{cgroup: group, memoryLimit: bundle.MemoryBytes, inheritedScratch: scratch}, err
}

func (c *meteredCgroup) breach() (guestwire.Breach, error) {
	if refused, err := c.refusal(); err != nil || refused != "" {
		return refused, err
	}
	if over, err := c.overMemory(); err != nil || !over {
		return "", err
	}
	return guestwire.BreachMemory, nil
}

// A reading costs the host about a millisecond, so the guest takes them more
// often the nearer a command is to its limit: always soon enough that one
// touching memory at full speed is killed here, before the host kills the sandbox.
const (
	relaxedMeterInterval  = 50 * time.Millisecond
	fastestBytesPerSecond = 4 << 30
)

func (c *meteredCgroup) nextReading() time.Duration {
	toLimit := time.Duration(float64(c.headroom) / fastestBytesPerSecond * float64(time.Second))
	return min(max(toLimit, meterInterval), relaxedMeterInterval)
}

// overMemory reports whether the command holds more than its limit in memory
// that can't be reclaimed. No one counter says that. Each of these three counts
// too much, in its own way, so the command is over only if all of them are.
func (c *meteredCgroup) overMemory() (bool, error) {
	// This is the cheap one: the others make gVisor scan its pages.
	var system unix.Sysinfo_t
	if err := unix.Sysinfo(&system); err != nil {
		return false, err
	}
	c.headroom = c.memoryLimit - int64(system.Totalram-system.Freeram)*int64(system.Unit)
	if system.Freeram > 0 && c.headroom >= 0 {
		return false, nil
	}

	// The command's own, with files that it has mapped, which Linux would evict.
	used, err := counter{file: "memory.current"}.read(c.fd)
	if err != nil {
		return false, err
	}
	scratch, err := scratchBytes()
	// It may have deleted what it inherited.
	c.inheritedScratch = min(c.inheritedScratch, scratch)
	if err != nil || used+c.inheritedScratch <= c.memoryLimit {
		return false, err
	}

	// Without mapped files, but with the guest itself.
	anonymous, err := anonymousBytes()
	return anonymous > c.memoryLimit, err
}

// scratchBytes measures the files that live in memory.
func scratchBytes() (int64, error) {
	var total int64
	for _, directory := range scratchDirectories {
		var usage unix.Statfs_t
		if err := unix.Statfs(directory, &usage); err != nil {
			return 0, fmt.Errorf("measuring %s: %w", directory, err)
		}
		total += int64(usage.Blocks-usage.Bfree) * usage.Bsize
	}
	return total, nil
}

// anonymousBytes measures the sandbox's heaps, stacks, shared memory and tmpfs files.
func anonymousBytes() (int64, error) {
	meminfo, err := os.ReadFile("/proc/meminfo")
	if err != nil {
		return 0, err
	}
	var total, counters int64
	for line := range strings.Lines(string(meminfo)) {
		if fields := strings.Fields(line); len(fields) > 1 && strings.HasSuffix(fields[0], "(anon):") {
			kibibytes, err := strconv.ParseInt(fields[1], 10, 64)
			if err != nil {
				return 0, err
			}
			total, counters = total+kibibytes<<10, counters+1
		}
	}
	if counters == 0 {
		return 0, errors.New("/proc/meminfo doesn't count anonymous memory")
	}
	return total, nil
}
