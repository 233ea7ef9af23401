//go:build linux

package gates

import (
	"crypto/rand"
	"os/exec"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/test/rig/mechanism"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startNode starts a node whose sandboxes boot an OCI image with the mechanism under test.
func startNode(t *testing.T, changes ...func(*config.Settings)) (*product.Installation, *product.Node) {
	t.Helper()
	install := product.Install(t)
	if onKubernetes() {
		return install, mechanism.StartNode(t, install, "", changes...)
	}
	return install, mechanism.StartNode(t, install, install.ImportImage(t), changes...)
}

func newCanary() string { return "canary-" + rand.Text() }

// probeOutside runs a Python probe on the host, where it must succeed.
func probeOutside(t *testing.T, source string, args ...string) string {
	t.Helper()
	outcome := product.Finish(t, exec.Command("/usr/bin/python3", append([]string{"-c", source}, args...)...))
	if outcome.ExitCode != 0 {
		t.Fatalf("outside a sandbox, the probe failed: %+v", outcome)
	}
	return outcome.Stdout
}

// probeInside runs a Python probe in a sandbox, where it must run to its end.
func probeInside(t *testing.T, box *product.Sandbox, source string, args ...string) string {
	t.Helper()
	return box.Output(t, append([]string{"python3", "-c", source}, args...)...)
}

func wantRefusal(t *testing.T, outcome product.Outcome, named ...string) {
	t.Helper()
	if outcome.ExitCode != 125 || outcome.Stdout != "" {
		t.Errorf("it was not refused: %+v", outcome)
	}
	for _, name := range named {
		if !strings.Contains(outcome.Stderr, name) {
			t.Errorf("the refusal doesn't name %s: %q", name, outcome.Stderr)
		}
	}
}
