// Package probe finds out whether a RuntimeClass holds a sandbox to its limits.
// [Run] starts one with low limits, from the image of Glovebox's own programs, and
// runs each workload in it. Every workload is bounded, in case nothing stops it.
package probe

import (
	"context"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Subcommand is that of glovebox-node which runs a workload.
const Subcommand = "probe"

var limits = sandbox.Limits{
	CPUMillicores: 200, MemoryBytes: 64 << 20, PIDsMax: 32, WorkspaceBytes: 8 << 20, InodesMax: 50, TemporaryBytes: 4 << 20,
	WallClockSeconds: 60, FilesChangedMax: 1, StartBudgetSeconds: 60, LifetimeSeconds: 600,
}

const (
	// mostRunning is the share of a core above which 200 millicores, and the sidecar's, are not being enforced.
	mostRunning = 0.45
	// mostMemoryBytes allows for what a microVM gets beyond its pod's limit.
	mostMemoryBytes = 3 << 30
	// bootSlack is for a kernel that its runtime boots a little ahead.
	bootSlack = 5 * time.Second
)

// Run returns what the RuntimeClass fails to enforce. The program is the path of glovebox-node in the image.
func Run(ctx context.Context, environment sandbox.Environment, program string, pod sandbox.Pod) (failures []string, err error) {
	began := time.Now()
	handle, err := environment.Provision(ctx, sandbox.Spec{
		EnvironmentID: "probe-" + rand.Text(), TenantID: "probe", RunID: "probe", ImageDigest: sandbox.Digest("sha256:" + strings.Repeat("0", 64)),
		Limits: limits, OnQuota: sandbox.QuotaKill, Filter: sandbox.DefaultFilter(), Pod: pod,
	})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, environment.Destroy(context.WithoutCancel(ctx), handle)) }()
	for _, check := range checks(began) {
		command := sandbox.Command{ID: rand.Text(), Argv: []string{program, Subcommand, check.workload}, MaximumOutputBytes: 64 << 10}
		result, err := environment.Execute(ctx, handle, command, nil)
		if err != nil {
			return nil, err
		}
		if !check.passes(result) {
			failures = append(failures, check.failure)
		}
	}
	return failures, nil
}

type check struct {
	workload, failure string
	passes            func(sandbox.Result) bool
}

func checks(began time.Time) []check {
	below := func(most func() float64) func(sandbox.Result) bool {
		return func(result sandbox.Result) bool {
			measured, err := strconv.ParseFloat(string(result.Stdout), 64)
			return err == nil && measured < most()
		}
	}
	fixed := func(most float64) func() float64 { return func() float64 { return most } }
	killed := func(reason sandbox.KillReason, resource sandbox.DiskResource) func(sandbox.Result) bool {
		return func(result sandbox.Result) bool { return result.KilledBy == reason && result.Exhausted == resource }
	}
	return []check{
		{"uptime", "a kernel of its own (its kernel is older than its pod)", below(func() float64 { return (time.Since(began) + bootSlack).Seconds() })},
		{"total-memory", "memory_bytes (its kernel has all of the machine's)", below(fixed(mostMemoryBytes))},
		{"spin", "cpu_millicores", below(fixed(mostRunning))},
		{"allocate", "memory_bytes", killed(sandbox.KilledMemory, "")},
		{"threads", "pids_max", killed(sandbox.KilledPIDs, "")},
		{"fill-temporary", "temporary_bytes", below(fixed(float64(limits.TemporaryBytes + 1)))},
		{"fill-workspace", "workspace_bytes", func(result sandbox.Result) bool {
			written := strings.Count(string(result.Stdout), ".") * chunkBytes
			return killed(sandbox.KilledDisk, sandbox.DiskBytes)(result) && written <= int(limits.WorkspaceBytes)+chunkBytes
		}},
		{"make-files", "inodes_max", killed(sandbox.KilledDisk, sandbox.DiskInodes)},
	}
}
