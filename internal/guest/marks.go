package guest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// A guest that can make no cgroup tells processes apart by a mark: their hard
// RLIMIT_LOCKS, which Linux ignores, and hands down through every fork and exec.
// Each background process has its own, and whatever has none of those is the command's.
//
// A process can lower its mark, and so pass for a part of another. That gains it
// only the other's life: the limits are shared, and the last to end takes all with it.

const (
	// markCommand is the guest's subcommand that sets a mark and becomes a program.
	markCommand = "marked"
	// firstMark is far above anything that a program might take for a real limit.
	firstMark = 1 << 40
)

// becomeMarked takes a mark, a program and its argv. It returns only on a failure.
func becomeMarked(args []string) (exitCode int) {
	mark, err := strconv.ParseUint(args[0], 10, 64)
	if err == nil {
		err = unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: mark, Max: mark})
	}
	if err == nil {
		err = syscall.Exec(args[1], args[2:], os.Environ()) //nolint:gosec // Running it is the point, and we are already confined.
	}
	code, message := describeStartFailure(args[2], err)
	fmt.Fprint(os.Stderr, message)
	return int(code)
}

// herds are the enclosures of one container.
type herds struct {
	// mu is held across a spawn, so that no process is taken for another's before it has its mark.
	mu  sync.Mutex
	all map[*herd]struct{}
}

// herd is the enclosure that has a mark or, with none, is the command's.
type herd struct {
	of     *herds
	mark   uint64
	leader int
}

func (h *herds) enclose(serial int64, background bool) (enclosure, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	added := &herd{of: h}
	if background {
		added.mark = firstMark + uint64(serial)
	}
	if h.all == nil {
		h.all = map[*herd]struct{}{}
	}
	h.all[added] = struct{}{}
	return added, nil
}

func (h *herd) spawn(s *spawner, program string, argv []string, attributes *syscall.ProcAttr) (child, error) {
	h.of.mu.Lock()
	defer h.of.mu.Unlock()
	if h.mark != 0 {
		program, argv = ownProgram, append([]string{guestName, markCommand, strconv.FormatUint(h.mark, 10), program}, argv...)
	}
	started, err := s.spawn(program, argv, attributes)
	h.leader = started.pid
	return started, err
}

// members lists its processes, zombies too. With strays, and no command to
// own them, it has those that belong to nobody as well. The caller holds the lock.
func (h *herd) members(strays bool) (pids []int, _ error) {
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, notProcess := strconv.Atoi(entry.Name())
		if notProcess != nil || pid == 1 {
			continue
		}
		if mark, alive := markOf(pid); alive {
			if owner := h.of.owner(pid, mark); owner == h || owner == nil && strays {
				pids = append(pids, pid)
			}
		}
	}
	return pids, err
}

func (h *herds) owner(pid int, mark uint64) (command *herd) {
	for candidate := range h.all {
		if candidate.mark == 0 {
			command = candidate
		} else if candidate.mark == mark || candidate.leader == pid {
			return candidate
		}
	}
	return command
}

func markOf(pid int) (mark uint64, alive bool) {
	limits, err := os.ReadFile(fmt.Sprintf("/proc/%d/limits", pid))
	_, line, _ := bytes.Cut(limits, []byte("Max file locks"))
	if fields := bytes.Fields(line); len(fields) > 1 {
		mark, _ = strconv.ParseUint(string(fields[1]), 10, 64) // Unlimited is no mark.
	}
	return mark, err == nil
}

// Places in /proc/PID/stat, after the program's name.
const (
	statThreads       = 17
	statResidentPages = 21
)

func (h *herd) share(of guestwire.Breach) (total int64, _ error) {
	h.of.mu.Lock()
	defer h.of.mu.Unlock()
	field := statResidentPages
	if of == guestwire.BreachPIDs {
		field = statThreads
	}
	pids, err := h.members(false)
	for _, pid := range pids {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // One that has gone has no share.
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > field {
			count, _ := strconv.ParseInt(string(fields[field]), 10, 64)
			total += count
		}
	}
	return total, err
}

func (*herd) remembers(guestwire.Breach) bool { return false }

func (h *herd) isEmpty() (bool, error) {
	h.of.mu.Lock()
	defer h.of.mu.Unlock()
	pids, err := h.members(false)
	return len(pids) == 0, err
}

func (h *herd) empty() error {
	return retrying(func() (bool, error) {
		h.of.mu.Lock()
		defer h.of.mu.Unlock()
		done, err := h.kill()
		// In the same step, so that of two that end at once, one is the last.
		if done {
			delete(h.of.all, h)
		}
		return done, err
	})
}

// kill reports whether there was nothing to kill.
func (h *herd) kill() (bool, error) {
	if len(h.of.all) == 1 {
		// To every process but us, zombies too.
		err := unix.Kill(-1, unix.SIGKILL)
		if errors.Is(err, unix.ESRCH) {
			return true, nil
		}
		return false, err
	}
	pids, err := h.members(true)
	// The group goes in one step, which no fork can outrun.
	if h.leader != 0 && len(pids) > 0 {
		_ = unix.Kill(-h.leader, unix.SIGKILL)
	}
	for _, pid := range pids {
		_ = unix.Kill(pid, unix.SIGKILL) // It may have gone since.
	}
	return len(pids) == 0, err
}

func (*herd) close() error { return nil }
