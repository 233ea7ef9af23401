//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/mechanism"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startHostNode(t *testing.T) *product.Node {
	t.Helper()
	return mechanism.StartNode(t, product.Install(t), sandbox.HostImage)
}

func wantExit(t *testing.T, result sandbox.Result, code int, stdout string) {
	t.Helper()
	if result.ExitCode == nil || *result.ExitCode != code || result.TimedOut || string(result.Stdout) != stdout {
		t.Errorf("got %s; want exit code %d, stdout %.200q", product.Describe(result), code, stdout)
	}
}

func wantKill(t *testing.T, result sandbox.Result, reason sandbox.KillReason, stdout string) {
	t.Helper()
	if result.KilledBy != reason || !strings.HasPrefix(string(result.Stdout), stdout) {
		t.Errorf("got %s; want %s, stdout %.200q", product.Describe(result), reason, stdout)
	}
}

func wantOutcome(t *testing.T, got product.Outcome, code int, stdout, inStderr string) {
	t.Helper()
	if got.ExitCode != code || got.Stdout != stdout || !strings.Contains(got.Stderr, inStderr) {
		t.Errorf("got %+.2000v; want exit code %d, stdout %q and %q in stderr", got, code, stdout, inStderr)
	}
}
