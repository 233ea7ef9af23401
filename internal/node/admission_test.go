package node

import (
	"sync/atomic"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func TestAdmission(t *testing.T) {
	limits := newSpec().Limits
	for name, roomForTwo := range map[string]func(*Config){
		"count":  func(c *Config) { c.Capacity.Sandboxes = 2 },
		"memory": func(c *Config) { c.Host.Size.MemoryBytes, c.Capacity.MemoryOvercommit = int64(limits.MemoryBytes), 2 },
		"tasks":  func(c *Config) { c.Host.Size.Tasks, c.Capacity.TaskOvercommit = limits.PIDsMax, 2 },
		"disk":   func(c *Config) { c.Host.Size.DiskBytes, c.Capacity.DiskOvercommit = int64(limits.WorkspaceBytes), 2 },
	} {
		t.Run(name, func(t *testing.T) {
			f, spec := newFixture(t, roomForTwo), newSpec()
			wantFull := func() {
				t.Helper()
				_, err := f.node.Provision(t.Context(), newSpec())
				f.wantError(err, sandbox.ErrUnavailable)
			}
			first := f.provision(newSpec())
			f.provision(spec)
			wantFull()
			// A repeated provision takes no more room.
			f.provision(spec)

			f.must(first.destroy())
			f.must(first.destroy())
			f.provision(newSpec())
			wantFull()
		})
	}
}

func TestWhatCouldNeverFitIsRejected(t *testing.T) {
	f := newFixture(t, func(c *Config) { c.Capacity.Sandboxes = 1 })
	// Even by a node that is full, which would otherwise invite a retry.
	f.provision(newSpec())
	spec := newSpec()
	spec.Limits.WorkspaceBytes = 2 << 40
	_, err := f.node.Provision(t.Context(), spec)
	f.wantError(err, sandbox.ErrRejected)
}

func TestFreeDiskFloor(t *testing.T) {
	var free atomic.Int64
	f := newFixture(t, func(c *Config) {
		c.Capacity.Sandboxes = 1
		c.Host.FreeDisk = func() (int64, error) {
			if free.Load() < 0 {
				return 1 << 40, errHost
			}
			return free.Load(), nil
		}
	})
	for _, bytes := range []int64{-1, 1<<30 - 1} {
		free.Store(bytes)
		_, err := f.node.Provision(t.Context(), newSpec())
		f.wantError(err, sandbox.ErrUnavailable)
	}
	free.Store(1 << 30)
	f.provision(newSpec())
}
