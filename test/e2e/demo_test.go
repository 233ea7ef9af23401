//go:build linux

package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func TestTheDemo(t *testing.T) {
	demo := exec.Command(filepath.Join(product.Root(t), "examples", "demo", "run.sh"))
	demo.Env = append(demo.Environ(), "GLOVEBOX="+filepath.Join(product.Install(t).Programs, "glovebox"))
	outcome := product.Finish(t, demo)
	for _, want := range []string{"North   7,172.50", "created  report.md", "| West | 4,487.50 |", "holding 192 MiB", "killed (MEMORY)"} {
		if outcome.ExitCode != 0 || !strings.Contains(outcome.Stdout, want) {
			t.Fatalf("the demo doesn't show %q: %+v", want, outcome)
		}
	}
}
