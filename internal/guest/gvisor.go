package guest

import (
	"errors"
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
	p = platform{user: int(user), ownCgroups: true, limits: &gvisorLimits{}, refresh: func(path string) { _, _ = os.Stat(path) }}
	if err := dropSignalHandlers(); err != nil {
		return p, err
	}
	p.stream, err = inherit(3, 4)
	return p, err
}

// gvisorLimits are those on gVisor, which leaves memory to the guest.
type gvisorLimits struct {
	cgroupTree
	forks rising
	// inheritedScratch is at least the memory that those who have ended left in files.
	inheritedScratch int64
	// closedThen is how many had ended when that was measured.
	closedThen int64
	// headroom is the least memory that was left at the last reading.
	headroom int64
}

func (l *gvisorLimits) apply(bundle guestwire.Bundle) (err error) {
	if err := l.cgroupTree.apply(bundle); err != nil {
		return err
	}
	if l.inheritedScratch, err = scratchBytes(); err == nil {
		_, err = l.refusal()
	}
	l.closedThen = l.closed
	return err
}

func (l *gvisorLimits) enclose(serial int64, _ bool) (enclosure, error) { return l.newChild(serial) }

func (l *gvisorLimits) refusal() (guestwire.Breach, error) {
	forks, err := refusedForks.read(l.fd)
	return refusalOf(false, err == nil && l.forks.to(forks)), err
}

func (l *gvisorLimits) breach() (guestwire.Breach, error) {
	if refused, err := l.refusal(); err != nil || refused != "" {
		return refused, err
	}
	over, err := l.overMemory()
	return refusalOf(err == nil && over, false), err
}

// A reading costs the host about a millisecond, so the guest takes them more
// often the nearer a command is to its limit: always soon enough that one
// touching memory at full speed is killed here, before the host kills the sandbox.
const (
	relaxedMeterInterval    = 50 * time.Millisecond
	backgroundMeterInterval = 500 * time.Millisecond
	fastestBytesPerSecond   = 4 << 30
)

func (l *gvisorLimits) nextReading(onlyBackground bool) time.Duration {
	toLimit := max(time.Duration(float64(l.headroom)/fastestBytesPerSecond*float64(time.Second)), meterInterval)
	if onlyBackground {
		return min(toLimit, backgroundMeterInterval)
	}
	return min(toLimit, relaxedMeterInterval)
}

// overMemory reports whether all that runs holds more than the limit in memory
// that can't be reclaimed. No one counter says that. Each of these three counts
// too much, in its own way, so it is over only if all of them are.
func (l *gvisorLimits) overMemory() (bool, error) {
	limit := l.bundle.MemoryBytes
	// This is the cheap one: the others make gVisor scan its pages.
	var system unix.Sysinfo_t
	if err := unix.Sysinfo(&system); err != nil {
		return false, err
	}
	l.headroom = limit - int64(system.Totalram-system.Freeram)*int64(system.Unit)
	if system.Freeram > 0 && l.headroom >= 0 {
		return false, nil
	}

	// Their own, with files that they have mapped, which Linux would evict.
	used, err := l.sum(currentMemory)
	if err != nil {
		return false, err
	}
	scratch, err := scratchBytes()
	// They may have deleted what they inherited, or inherited more.
	if scratch < l.inheritedScratch || l.closed != l.closedThen {
		l.inheritedScratch, l.closedThen = scratch, l.closed
	}
	if err != nil || used+l.inheritedScratch <= limit {
		return false, err
	}

	// Without mapped files, but with the guest itself.
	anonymous, err := anonymousBytes()
	return anonymous > limit, err
}

// held takes the lesser of two counts that are each too high, as overMemory does.
func (l *gvisorLimits) held() (memoryBytes, tasks int64, _ error) {
	used, usedErr := l.sum(currentMemory)
	tasks, tasksErr := l.sum(currentTasks)
	scratch, scratchErr := scratchBytes()
	anonymous, anonymousErr := anonymousBytes()
	return min(used+scratch, anonymous), tasks, errors.Join(usedErr, tasksErr, scratchErr, anonymousErr)
}

// scratchBytes measures the files that live in memory.
func scratchBytes() (int64, error) {
	var total int64
	for _, directory := range scratchDirectories {
		used, err := bytesIn(directory)
		if err != nil {
			return 0, err
		}
		total += used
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
