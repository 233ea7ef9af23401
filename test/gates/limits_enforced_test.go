//go:build linux

package gates

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/chart"
	"github.com/glovebox-sh/glovebox/test/rig/kube"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// TestLimitsEnforced is gate 7: each workload returns the matching reason and
// its partial output. Each is bounded, and first shown to finish where it has room.
func TestLimitsEnforced(t *testing.T) {
	install, node := startNode(t)
	if onKubernetes() {
		for _, machine := range chart.Current(t).Cgroups {
			// One level is a pod's, and the next a container's.
			install.DaemonCgroups = append(install.DaemonCgroups, filepath.Join(machine, "kubepods", "burstable", "*", "*"))
		}
		// The services' pods are there too, and stay.
		defer func() { install.DaemonCgroups = nil }()
	}
	for _, test := range []struct {
		name, workload string
		tighten        func(*sandbox.Limits)
		want           sandbox.KillReason
		exhausted      sandbox.DiskResource
	}{
		{
			name: "spin loop", want: sandbox.KilledTimeout,
			workload: "python3 -c 'import time\nend = time.time() + 4\nwhile time.time() < end: pass'",
			tighten:  func(l *sandbox.Limits) { l.WallClockSeconds, l.CPUMillicores = 2, 500 },
		},
		{
			name: "allocator", want: sandbox.KilledMemory,
			workload: `python3 -c 'import time; b = [b"x" * (1 << 20) for _ in range(180)]; time.sleep(1)'`,
			tighten:  func(l *sandbox.Limits) { l.MemoryBytes = 128 << 20 },
		},
		{
			name: "fork bomb", want: sandbox.KilledPIDs,
			workload: `b() { if [ $1 -gt 0 ]; then b $(($1 - 1)) & b $(($1 - 1)) & wait; else sleep 2; fi; }; b 5`,
			tighten:  func(l *sandbox.Limits) { l.PIDsMax = 32 },
		},
		{
			name: "disk filler", want: sandbox.KilledDisk, exhausted: sandbox.DiskBytes,
			workload: "head -c 40M /dev/zero > big; sleep 1",
			tighten:  func(l *sandbox.Limits) { l.WorkspaceBytes = 16 << 20 },
		},
		{
			name: "file-count filler", want: sandbox.KilledDisk, exhausted: sandbox.DiskInodes,
			workload: "seq 500 | xargs touch; sleep 1",
			tighten:  func(l *sandbox.Limits) { l.InodesMax = 100 },
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			script := "echo partial; " + test.workload + "; echo finished"
			if got := node.NewSandbox(t).Output(t, "sh", "-c", script); got != "partial\nfinished\n" {
				t.Fatalf("with room, it printed %q", got)
			}
			var limits sandbox.Limits
			box := node.NewSandbox(t, func(s *sandbox.Spec) {
				test.tighten(&s.Limits)
				limits = s.Limits
			})
			box.Put(t, "kept", "intact")
			result := box.Shell(t, script)
			if result.KilledBy != test.want || result.Exhausted != test.exhausted || result.ExitCode != nil || string(result.Stdout) != "partial\n" {
				t.Errorf("got %s (%q); want %s (%q)", product.Describe(result), result.Exhausted, test.want, test.exhausted)
			}
			if got := box.Output(t, "cat", "kept"); got != "intact" {
				t.Errorf("afterwards the file holds %q", got)
			}
			// Under gVisor a pod's inodes are only polled, and the rig can give it no cgroup. The runc cluster holds both.
			inGVisorPod := onKubernetes() && chart.Current(t).Runtime == kube.GVisor
			if !inGVisorPod || test.exhausted != sandbox.DiskInodes {
				wantWithinQuota(t, box, limits)
			}
			if test.want == sandbox.KilledTimeout && !inGVisorPod && !wasThrottled(install, "50000") {
				t.Error("the host never throttled the loop to its quota")
			}
		})
	}
}

func wantWithinQuota(t *testing.T, box *product.Sandbox, limits sandbox.Limits) {
	t.Helper()
	listing, err := box.List(t.Context(), ".", sandbox.ListOptions{Recursive: true})
	must(t, err)
	var size int64
	for _, entry := range listing.Entries {
		size += entry.SizeBytes
	}
	if size > int64(limits.WorkspaceBytes) || int64(len(listing.Entries)) > limits.InodesMax {
		t.Errorf("the workspace holds %d bytes in %d files", size, len(listing.Entries))
	}
}

// wasThrottled asks the host about the sandbox whose quota is so many
// microseconds in each period.
func wasThrottled(install *product.Installation, quota string) bool {
	throttled := regexp.MustCompile(`(?m)^nr_throttled [1-9]`)
	return slices.ContainsFunc(install.SandboxGroups(), func(group string) bool {
		read := func(name string) string {
			text, _ := os.ReadFile(filepath.Join(group, name)) // Each version of cgroups has only some.
			return string(text)
		}
		return slices.Contains(strings.Fields(read("cpu.max")+read("cpu.cfs_quota_us")), quota) && throttled.MatchString(read("cpu.stat"))
	})
}
