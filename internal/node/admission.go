package node

import (
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Host is the machine that a node's sandboxes share.
type Host struct {
	// Size is all that the machine has.
	Size driver.Footprint
	// FreeDisk measures the file system that holds the volumes.
	FreeDisk func() (int64, error)
}

// maxQueuedInputBytes caps the stdin of all the commands that a node holds.
const maxQueuedInputBytes = 1 << 30

// maxAnswerBytes caps the large answers that all the commands' bridges hold.
const maxAnswerBytes = 1 << 30

// admission counts what has been promised to sandboxes.
type admission struct {
	capacity   sandbox.Capacity
	host       Host
	answerRoom *semaphore.Weighted

	mu         sync.Mutex
	sandboxes  int64
	promised   driver.Footprint
	inputBytes int
}

func newAdmission(capacity sandbox.Capacity, host Host) *admission {
	return &admission{capacity: capacity, host: host, answerRoom: semaphore.NewWeighted(maxAnswerBytes)}
}

// admit reserves room for a sandbox, until release is called.
func (a *admission) admit(need driver.Footprint) (release func(), err error) {
	if err := a.checkFreeDisk(); err != nil {
		return nil, err
	}
	// A full node says so last, lest a caller retry what could never fit.
	var full error
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, resource := range []struct {
		setting, limit, pool  string
		need, promised, total int64
	}{
		{"sandboxes", "", "", 1, a.sandboxes, a.capacity.Sandboxes},
		{"memory_overcommit", "memory_bytes", "this machine's memory", need.MemoryBytes, a.promised.MemoryBytes, a.host.Size.MemoryBytes * a.capacity.MemoryOvercommit},
		{"task_overcommit", "pids_max", "this machine's process table", need.Tasks, a.promised.Tasks, a.host.Size.Tasks * a.capacity.TaskOvercommit},
		{"disk_overcommit", "workspace_bytes", "the data directory's disk", need.DiskBytes, a.promised.DiskBytes, a.host.Size.DiskBytes * a.capacity.DiskOvercommit},
	} {
		if resource.need > resource.total {
			return nil, sandbox.ErrRejected.Errorf("%s is too large for %s; lower it, or raise capacity.%s", resource.limit, resource.pool, resource.setting)
		}
		if full == nil && resource.promised+resource.need > resource.total {
			full = sandbox.ErrUnavailable.Errorf("the node is full; try again when a sandbox has ended, or raise capacity.%s", resource.setting)
		}
	}
	if full != nil {
		return nil, full
	}
	a.add(1, need)
	return sync.OnceFunc(func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.add(-1, need)
	}), nil
}

func (a *admission) add(count int64, each driver.Footprint) {
	a.sandboxes += count
	a.promised.MemoryBytes += count * each.MemoryBytes
	a.promised.Tasks += count * each.Tasks
	a.promised.DiskBytes += count * each.DiskBytes
}

func (a *admission) checkFreeDisk() error {
	free, err := a.host.FreeDisk()
	if err != nil {
		return sandbox.AsError("measuring the data directory", err)
	}
	if floor := a.capacity.FreeDiskBytes; free < int64(floor) {
		return sandbox.ErrUnavailable.Errorf("the data directory's disk is full: it has %s free, and a sandbox needs %s; free some space, or use another data directory",
			sandbox.Bytes(free).Rounded(), floor.Rounded())
	}
	return nil
}

// admitInput reserves room for a command's stdin, until release is called.
func (a *admission) admitInput(size int) (release func(), err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.inputBytes+size > maxQueuedInputBytes {
		return nil, sandbox.ErrUnavailable.Errorf("the node holds %s of stdin for other commands; try again when they have run", sandbox.Bytes(a.inputBytes).Rounded())
	}
	a.inputBytes += size
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.inputBytes -= size
	}, nil
}
