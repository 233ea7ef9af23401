package sandbox

import "time"

// KillReason says why Glovebox ended a command.
type KillReason string

// The closed set of kill reasons. After all but the last two, the sandbox and
// its files remain usable.
const (
	KilledTimeout     KillReason = "TIMEOUT"
	KilledMemory      KillReason = "MEMORY"
	KilledOutputLimit KillReason = "OUTPUT_LIMIT"
	KilledPIDs        KillReason = "PIDS"
	KilledDisk        KillReason = "DISK"
	KilledCancelled   KillReason = "CANCELLED"
	KilledExpired     KillReason = "EXPIRED"
	KilledShutdown    KillReason = "SERVICE_SHUTDOWN"
)

// KillReasons returns them all.
func KillReasons() []KillReason {
	return []KillReason{KilledTimeout, KilledMemory, KilledOutputLimit, KilledPIDs, KilledDisk, KilledCancelled, KilledExpired, KilledShutdown}
}

// Result is what became of a command.
type Result struct {
	// ExitCode is nil exactly when KilledBy is set. It is 128+n for a signal
	// that Glovebox did not send, 127 for a missing program and 126 for one that
	// can't be executed.
	ExitCode *int       `json:"exit_code"`
	KilledBy KillReason `json:"killed_by"`
	TimedOut bool       `json:"timed_out"`
	// Exhausted names the resource behind [KilledDisk].
	Exhausted DiskResource `json:"exhausted,omitempty"`
	// Timeout is the effective timeout.
	Timeout  time.Duration `json:"timeout"`
	Duration time.Duration `json:"duration"`

	Stdout          []byte `json:"stdout"`
	Stderr          []byte `json:"stderr"`
	StdoutTruncated bool   `json:"stdout_truncated"`
	StderrTruncated bool   `json:"stderr_truncated"`

	// FilesChanged is sorted by path.
	FilesChanged          []FileChange `json:"files_changed"`
	FilesChangedTruncated bool         `json:"files_changed_truncated"`

	// EgressRefusals lists the connections that did not get through, in the order
	// in which each kind was first seen.
	EgressRefusals []EgressRefusal `json:"egress_refusals,omitempty"`

	// ProcessesReset is set on the first result after the node rebooted the
	// sandbox: the workspace is intact, but /tmp and /dev/shm are empty.
	ProcessesReset bool `json:"processes_reset,omitempty"`

	// Cell is set for a cell, which reports no changed files.
	Cell *CellOutcome `json:"cell,omitempty"`
}

// DiskResource names something that a workspace can run out of.
type DiskResource string

// What a workspace can run out of.
const (
	DiskBytes  DiskResource = "workspace_bytes"
	DiskInodes DiskResource = "inodes_max"
	// DiskHost is the free space of the machine that holds the workspace.
	DiskHost DiskResource = "host_disk"
)

// SetExited records that the command ended by itself.
func (r *Result) SetExited(code int) {
	r.ExitCode, r.KilledBy, r.TimedOut = &code, "", false
}

// SetKilled records that Glovebox ended the command.
func (r *Result) SetKilled(reason KillReason) {
	r.ExitCode, r.KilledBy, r.TimedOut = nil, reason, reason == KilledTimeout
}

// Change says what happened to a file.
type Change string

// The kinds of change. Modified means that the content differs.
const (
	Created  Change = "CREATED"
	Modified Change = "MODIFIED"
	Deleted  Change = "DELETED"
)

// FileChange is one entry of the difference that a command made.
type FileChange struct {
	// Path is relative to the workspace, and need not be UTF-8.
	Path      string `json:"path"`
	Change    Change `json:"change"`
	Kind      Kind   `json:"kind"`
	SizeBytes int64  `json:"size_bytes"`
	// SHA256 is in hex. It is set only for a regular file that still exists.
	SHA256 string `json:"sha256"`
	// Unhashed marks a regular file that lay past the hashing budget.
	Unhashed bool `json:"unhashed,omitempty"`
}
