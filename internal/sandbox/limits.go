package sandbox

import (
	"math"
	"strconv"
)

const maxWallClockSeconds = 1800

// Limits bound a sandbox. The port gives none of them a default, and refuses zero.
type Limits struct {
	CPUMillicores    int64 `json:"cpu_millicores" yaml:"cpu_millicores"`
	MemoryBytes      Bytes `json:"memory_bytes" yaml:"memory_bytes"`
	PIDsMax          int64 `json:"pids_max" yaml:"pids_max"`
	WorkspaceBytes   Bytes `json:"workspace_bytes" yaml:"workspace_bytes"`
	InodesMax        int64 `json:"inodes_max" yaml:"inodes_max"`
	TemporaryBytes   Bytes `json:"temporary_bytes" yaml:"temporary_bytes"`
	WallClockSeconds int64 `json:"wall_clock_seconds" yaml:"wall_clock_seconds"`
	// FilesChangedMax caps the entries of one result's FilesChanged.
	FilesChangedMax    int64 `json:"files_changed_max" yaml:"files_changed_max"`
	StartBudgetSeconds int64 `json:"start_budget_seconds" yaml:"start_budget_seconds"`
	// LifetimeSeconds sets the handle's ExpiresAt.
	LifetimeSeconds int64 `json:"lifetime_seconds" yaml:"lifetime_seconds"`
}

// HardCeilings returns the ceilings that no operator can raise. Those that are
// left to the operator are merely small enough to do arithmetic on.
func HardCeilings() Limits {
	return Limits{
		CPUMillicores:      4096_000,
		MemoryBytes:        64 << 40,
		PIDsMax:            4096,
		WorkspaceBytes:     8 << 40,
		InodesMax:          1_000_000,
		TemporaryBytes:     32 << 40,
		WallClockSeconds:   maxWallClockSeconds,
		FilesChangedMax:    10_000,
		StartBudgetSeconds: 60,
		LifetimeSeconds:    math.MaxInt32,
	}
}

// floors are the least limits under which a sandbox still works.
var floors = Limits{
	CPUMillicores:      10,
	MemoryBytes:        16 << 20,
	PIDsMax:            1,
	WorkspaceBytes:     1 << 20,
	InodesMax:          1,
	TemporaryBytes:     4 << 10,
	WallClockSeconds:   1,
	FilesChangedMax:    1,
	StartBudgetSeconds: 1,
	LifetimeSeconds:    1,
}

type namedLimit struct {
	name    string
	value   int64
	isBytes bool
}

func (n namedLimit) format(value int64) string {
	if n.isBytes {
		return Bytes(value).String()
	}
	return strconv.FormatInt(value, 10)
}

func (n namedLimit) checkRange(least, most int64) error {
	if n.value < least || n.value > most {
		return ErrRejected.Errorf("%s is %s; it must be from %s to %s", n.name, n.format(n.value), n.format(least), n.format(most))
	}
	return nil
}

func (l Limits) named() []namedLimit {
	return []namedLimit{
		{"cpu_millicores", l.CPUMillicores, false},
		{"memory_bytes", int64(l.MemoryBytes), true},
		{"pids_max", l.PIDsMax, false},
		{"workspace_bytes", int64(l.WorkspaceBytes), true},
		{"inodes_max", l.InodesMax, false},
		{"temporary_bytes", int64(l.TemporaryBytes), true},
		{"wall_clock_seconds", l.WallClockSeconds, false},
		{"files_changed_max", l.FilesChangedMax, false},
		{"start_budget_seconds", l.StartBudgetSeconds, false},
		{"lifetime_seconds", l.LifetimeSeconds, false},
	}
}

// CheckRange refuses a limit below its floor or above its ceiling, with
// [ErrRejected]. The message begins with the limit's name.
func (l Limits) CheckRange(ceilings Limits) error {
	least, most := floors.named(), ceilings.named()
	for i, limit := range l.named() {
		if err := limit.checkRange(least[i].value, most[i].value); err != nil {
			return err
		}
	}
	return nil
}

// Validate is [Limits.CheckRange], and also checks the limits against each other.
func (l Limits) Validate(ceilings Limits) error {
	if err := l.CheckRange(ceilings); err != nil {
		return err
	}
	if l.TemporaryBytes > l.MemoryBytes/2 {
		return ErrRejected.Errorf("temporary_bytes is %s; /tmp counts as memory, so it must be at most half of memory_bytes (%s)",
			l.TemporaryBytes, l.MemoryBytes)
	}
	return nil
}
