package client

import (
	"context"
	"net/http"
	"time"
)

// Usage is what a sandbox takes of its limits at one moment.
type Usage struct {
	record `json:"-"`

	MeasuredAt  time.Time `json:"measured_at"`
	MemoryBytes int64     `json:"memory_bytes"`
	// PIDs counts processes and threads.
	PIDs           int64 `json:"pids"`
	TemporaryBytes int64 `json:"temporary_bytes"`
	WorkspaceBytes int64 `json:"workspace_bytes"`
	Inodes         int64 `json:"inodes"`
	// CPUTimeMS counts from the sandbox's last boot, so two readings give a rate.
	CPUTimeMS int64 `json:"cpu_time_ms"`
}

// Usage measures the sandbox. It doesn't postpone the idle timeout.
func (s *Sandbox) Usage(ctx context.Context) (*Usage, error) {
	return fetch[Usage](ctx, s.client, s.request(http.MethodGet, "usage"))
}
