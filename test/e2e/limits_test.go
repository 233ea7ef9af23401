//go:build linux

package e2e

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func python(source string) sandbox.Command { return product.Command("python3", "-uc", source) }

func TestMemoryHitsTheRightThing(t *testing.T) {
	node := startHostNode(t)
	t.Run("the command dies and the sandbox lives", func(t *testing.T) {
		box := node.NewSandbox(t)
		box.Put(t, "kept", "intact")
		wantKill(t, box.Execute(t, python(`print("start"); b=b"x"*(600<<20)`)), sandbox.KilledMemory, "start\n")
		wantExit(t, box.Execute(t, product.Command("cat", "kept")), 0, "intact")
	})
	t.Run("what fits is left alone", func(t *testing.T) {
		wantExit(t, node.NewSandbox(t).Execute(t, python(`import time; b=b"x"*(220<<20); time.sleep(.2); print("fits")`)), 0, "fits\n")
	})
	t.Run("a mapped file doesn't count", func(t *testing.T) {
		box := node.NewSandbox(t, func(s *sandbox.Spec) {
			s.Limits.MemoryBytes, s.Limits.TemporaryBytes, s.Limits.WorkspaceBytes = 32<<20, 1<<20, 256<<20
		})
		box.Output(t, "sh", "-c", "head -c 200M /dev/zero > big")
		wantExit(t, box.Execute(t, python(`
import mmap, time
f = open("big"); m = mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ)
print(sum(m[i] for i in range(0, len(m), 4096))); time.sleep(.2)`)), 0, "0\n")
	})
	t.Run("an earlier command's temporary files do", func(t *testing.T) {
		box := node.NewSandbox(t, func(s *sandbox.Spec) { s.Limits.TemporaryBytes = 128 << 20 })
		box.Output(t, "sh", "-c", "head -c 120M /dev/zero > /tmp/big")
		const allocate = `import time; b=b"x"*(180<<20); time.sleep(2)`
		wantKill(t, box.Execute(t, python(allocate)), sandbox.KilledMemory, "")
		wantExit(t, box.Execute(t, python(`import os; os.remove("/tmp/big"); `+allocate)), 0, "")
	})
	t.Run("the host catches what the guest can't see", func(t *testing.T) {
		box := node.NewSandbox(t, func(s *sandbox.Spec) {
			s.Limits.MemoryBytes, s.Limits.TemporaryBytes, s.Limits.PIDsMax = 64<<20, 1<<20, 16
		})
		box.Output(t, "touch", "kept", "/tmp/lost")
		// Pipe buffers are in gVisor's own heap.
		wantKill(t, box.Execute(t, python(`
import fcntl, os
print("start")
for _ in range(800):
    r, w = os.pipe(); fcntl.fcntl(w, fcntl.F_SETPIPE_SZ, 1 << 20); os.write(w, b"x" * (1 << 20))`)), sandbox.KilledMemory, "start\n")
		next := box.Shell(t, "ls . /tmp")
		wantExit(t, next, 0, ".:\nkept\n\n/tmp:\n")
		if !next.ProcessesReset || box.Shell(t, "true").ProcessesReset {
			t.Error("the reboot was not reported exactly once")
		}
	})
}

func TestDiskQuotas(t *testing.T) {
	node := startHostNode(t)
	small := func(s *sandbox.Spec) { s.Limits.WorkspaceBytes, s.Limits.InodesMax = 8<<20, 20 }
	t.Run("a full volume can be emptied, and filled again", func(t *testing.T) {
		box := node.NewSandbox(t, small)
		for range 2 {
			wantKill(t, box.Shell(t, "head -c 20M /dev/zero > f; exit 0"), sandbox.KilledDisk, "")
			if _, err := box.Write(t.Context(), "g", strings.NewReader(strings.Repeat("x", 1<<20)), sandbox.WriteOptions{MaxBytes: 1 << 20}); !errors.Is(err, sandbox.ErrWorkspaceFull) {
				t.Errorf("an upload to a full volume gave %v", err)
			}
			wantExit(t, box.Shell(t, "sleep .2; rm f; echo room > f; cat f"), 0, "room\n")
		}
	})
	t.Run("nearly all of the quota is usable", func(t *testing.T) {
		wantExit(t, node.NewSandbox(t, small).Shell(t, "head -c 8000K /dev/zero > f; touch $(seq 18)"), 0, "")
	})
	t.Run("on_quota error leaves it at ENOSPC", func(t *testing.T) {
		box := node.NewSandbox(t, small, func(s *sandbox.Spec) { s.OnQuota = sandbox.QuotaError })
		result := box.Shell(t, "head -c 20M /dev/zero > f; sleep .2; touch $(seq 30); ls | wc -l; wc -c < f")
		counts := strings.Fields(string(result.Stdout))
		if len(counts) != 2 || result.KilledBy != "" || !strings.Contains(string(result.Stderr), "No space left") {
			t.Fatal(product.Describe(result))
		}
		if size, _ := strconv.Atoi(counts[1]); counts[0] != "20" || size > 8<<20 || size < 8<<20-64<<10 {
			t.Errorf("the workspace took %s files and %d bytes", counts[0], size)
		}
	})
	t.Run("a full /tmp is only ENOSPC", func(t *testing.T) {
		box := node.NewSandbox(t, func(s *sandbox.Spec) { s.Limits.TemporaryBytes = 4 << 20 })
		wantExit(t, box.Shell(t, "for d in /tmp /dev/shm; do head -c 20M /dev/zero > $d/f; wc -c < $d/f; done"), 0, "4194304\n4194304\n")
	})
}
