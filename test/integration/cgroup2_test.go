//go:build integration && linux

package integration

import (
	_ "embed"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/vm"
)

//go:embed testdata/cgroup2.sh
var cgroup2Script string

// TestCgroupV2 runs the product in a machine that has only cgroup v2, whichever
// version this one has.
func TestCgroupV2(t *testing.T) {
	const allEnforced = `gaps:
allocator: MEMORY start
hidden memory: MEMORY start
forks: PIDS start
disk: DISK start
host limits: 25000 100000, 160 tasks, swap 0
after SIGKILL: 1 tree
next run: 0 hi
left: 0 trees, 0 files, 0 loop devices
`
	const want = "== root\n" + allEnforced +
		"== a user with a delegated cgroup\n" + allEnforced +
		"== a user without one\ngaps: cpu_millicores memory_bytes pids_max\nrun: 0 hi\n"
	got, err := vm.Run(t, vm.Options{Programs: product.Install(t).Programs, Timeout: 15 * time.Minute}, cgroup2Script)
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("the script ended with %v (-want +got):\n%s", err, diff)
	}
}
