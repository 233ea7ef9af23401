// Package mcpclient drives the official TypeScript SDK for MCP, and the official
// conformance suite, both unmodified. Start at [Connect] or [Conformance].
//
// The first use on a machine installs Node from conda-forge, and the two packages
// with npm, in the user's cache directory.
package mcpclient

import (
	"path/filepath"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/internal/npm"
)

var node = npm.NewProject("mcp-clients", "@modelcontextprotocol/sdk@1.32.3", "@modelcontextprotocol/conformance@0.1.16").Node

// Conformance runs one scenario of the suite against a server, and returns its report.
func Conformance(tb testing.TB, url, scenario string) (string, error) {
	tb.Helper()
	cmd := node(tb)
	cmd.Args = append(cmd.Args, filepath.Join(cmd.Dir, "node_modules", ".bin", "conformance"), "server", "--url", url, "--scenario", scenario)
	cmd.Dir = tb.TempDir()
	report, err := cmd.CombinedOutput()
	return string(report), err
}
