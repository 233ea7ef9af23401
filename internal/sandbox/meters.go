package sandbox

import (
	"context"
	"time"
)

// Meters is the port through which people watch a node. Nothing is enforced by what it says.
type Meters interface {
	// Usage measures one sandbox, without postponing its idle timeout.
	Usage(ctx context.Context, handle Handle) (Usage, error)

	// Metrics returns the node's own figures, in Prometheus's text format.
	Metrics(ctx context.Context) ([]byte, error)
}

// MaxMetricsBytes caps what [Meters.Metrics] returns.
const MaxMetricsBytes = 1 << 20

// Usage is what a sandbox takes of its [Limits] at one moment.
type Usage struct {
	At             time.Time `json:"at"`
	MemoryBytes    int64     `json:"memory_bytes"`
	PIDs           int64     `json:"pids"`
	TemporaryBytes int64     `json:"temporary_bytes"`
	WorkspaceBytes int64     `json:"workspace_bytes"`
	Inodes         int64     `json:"inodes"`
	// CPUTime counts from the sandbox's last boot.
	CPUTime time.Duration `json:"cpu_time"`
}
