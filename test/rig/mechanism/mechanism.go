//go:build linux

// Package mechanism lets one test run unchanged on every driver. The flag
// -mechanism picks which, and is gvisor by default.
package mechanism

import (
	"flag"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/chart"
	"github.com/glovebox-sh/glovebox/test/rig/docker"
	"github.com/glovebox-sh/glovebox/test/rig/microvm"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

var chosen = flag.String("mechanism", string(sandbox.GVisor), "the mechanism under test: gvisor, microvm, docker or kubernetes")

// Chosen returns the mechanism under test.
func Chosen() sandbox.Mechanism { return sandbox.Mechanism(*chosen) }

// Prefetch fills the rig's cache, for a test that is about to lose the network.
func Prefetch(tb testing.TB) {
	tb.Helper()
	switch Chosen() {
	case sandbox.MicroVM:
		microvm.Package(tb)
	case sandbox.Docker:
		docker.Programs(tb)
	default:
	}
}

// Needs starts what the mechanism needs, and returns the lines of a settings file that lead to that.
func Needs(tb testing.TB, install *product.Installation) string {
	tb.Helper()
	switch Chosen() {
	case sandbox.MicroVM:
		return microvm.Settings(tb, install)
	case sandbox.Docker:
		return docker.Start(tb, install).Settings()
	default:
		return ""
	}
}

// Settings is [Needs], with the line that makes the mechanism the default.
func Settings(tb testing.TB, install *product.Installation) string {
	tb.Helper()
	return "mechanism: " + *chosen + "\n" + Needs(tb, install)
}

// StartNode is [product.Installation.StartNode] for the mechanism. On Kubernetes
// it returns the chart's node, which has its own image and settings.
func StartNode(tb testing.TB, install *product.Installation, image sandbox.Digest, changes ...func(*config.Settings)) *product.Node {
	tb.Helper()
	if Chosen() == sandbox.Kubernetes {
		settings := config.Default()
		for _, change := range changes {
			change(settings)
		}
		return chart.Current(tb).Node(tb, settings.GrantedEgress())
	}
	node := install.StartNode(tb, image, append([]func(*config.Settings){From(tb, install, Settings(tb, install))}, changes...)...)
	if node.Description.Mechanism != Chosen() {
		tb.Fatalf("the node has the mechanism %q, not %q", node.Description.Mechanism, Chosen())
	}
	return node
}

// From returns the change that replaces all settings by those of a file's text.
func From(tb testing.TB, install *product.Installation, text string) func(*config.Settings) {
	tb.Helper()
	loaded, err := config.Load(install.WriteFile(tb, "mechanism.yaml", text))
	if err != nil {
		tb.Fatal(err)
	}
	return func(settings *config.Settings) { *settings = *loaded }
}
