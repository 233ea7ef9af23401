package httpapi

import (
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
)

type usage struct {
	MeasuredAt     time.Time `json:"measured_at"`
	MemoryBytes    int64     `json:"memory_bytes"`
	PIDs           int64     `json:"pids" doc:"Processes and threads."`
	TemporaryBytes int64     `json:"temporary_bytes" doc:"The files in /tmp, which also count as memory."`
	WorkspaceBytes int64     `json:"workspace_bytes"`
	Inodes         int64     `json:"inodes" doc:"The workspace's files, directories and links."`
	CPUTimeMS      int64     `json:"cpu_time_ms" doc:"Since the sandbox's last boot. Two readings give a rate."`
}

func (a *api) addUsageRoutes() {
	for _, r := range bothWays(route{pattern: "GET /usage", id: "getSandboxUsage", summary: "Measure a sandbox's use of its limits", scope: auth.SandboxRead}) {
		handle(a, r, func(c *call, _ *nothing) (*reply[usage], error) {
			now, err := a.Sandboxes.Usage(c, c.caller, c.address())
			return replyWith(usage{
				MeasuredAt: now.At.UTC().Truncate(time.Microsecond), MemoryBytes: now.MemoryBytes, PIDs: now.PIDs, TemporaryBytes: now.TemporaryBytes,
				WorkspaceBytes: now.WorkspaceBytes, Inodes: now.Inodes, CPUTimeMS: now.CPUTime.Milliseconds(),
			}, err)
		})
	}
}
