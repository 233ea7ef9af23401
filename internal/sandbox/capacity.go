package sandbox

// Capacity is what a node admits sandboxes against. A sandbox counts for the
// most that it may take, and few ever take it, so each resource of the host is
// promised several times over.
type Capacity struct {
	Sandboxes        int64 `json:"sandboxes" yaml:"sandboxes"`
	MemoryOvercommit int64 `json:"memory_overcommit" yaml:"memory_overcommit"`
	TaskOvercommit   int64 `json:"task_overcommit" yaml:"task_overcommit"`
	DiskOvercommit   int64 `json:"disk_overcommit" yaml:"disk_overcommit"`
	// FreeDiskBytes is the floor under which no sandbox starts, and a command
	// that is writing is stopped.
	FreeDiskBytes Bytes `json:"free_disk_bytes" yaml:"free_disk_bytes"`
}

// MaxSandboxes is the most that any node holds at once.
const MaxSandboxes = 100_000

const maxOvercommit = 1000

// Validate refuses a capacity out of range. The message begins with the field's name.
func (c Capacity) Validate() error {
	return firstError(
		namedLimit{"sandboxes", c.Sandboxes, false}.checkRange(1, MaxSandboxes),
		namedLimit{"memory_overcommit", c.MemoryOvercommit, false}.checkRange(1, maxOvercommit),
		namedLimit{"task_overcommit", c.TaskOvercommit, false}.checkRange(1, maxOvercommit),
		namedLimit{"disk_overcommit", c.DiskOvercommit, false}.checkRange(1, maxOvercommit),
		namedLimit{"free_disk_bytes", int64(c.FreeDiskBytes), true}.checkRange(16<<20, 1<<50),
	)
}
