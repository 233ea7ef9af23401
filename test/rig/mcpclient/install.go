// Package mcpclient drives the official TypeScript SDK for MCP, and the official
// conformance suite, both unmodified. Start at [Connect] or [Conformance].
//
// The first use on a machine installs Node from conda-forge, and the two packages
// with npm, in the user's cache directory.
package mcpclient

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/internal/cache"
	"github.com/glovebox-sh/glovebox/test/rig/internal/conda"
)

var packages = []string{"@modelcontextprotocol/sdk@1.32.3", "@modelcontextprotocol/conformance@0.1.16"}

// installation has the folder of Node's programs, and the one that holds node_modules.
type installation struct{ programs, project string }

var install = sync.OnceValues(func() (i installation, _ error) {
	prefix, err := conda.Prefix("node22", "nodejs=22")
	if err != nil {
		return i, err
	}
	i.programs = filepath.Join(prefix, "bin")
	i.project, err = cache.Dir("mcp-clients", packages, func(dir string) error {
		npm := exec.Command(filepath.Join(i.programs, "npm"), append([]string{"install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"}, packages...)...)
		npm.Env = append(os.Environ(), "PATH="+i.programs+string(os.PathListSeparator)+os.Getenv("PATH"))
		if output, err := npm.CombinedOutput(); err != nil {
			return fmt.Errorf("npm: %w\n%s", err, output)
		}
		return nil
	})
	return i, err
})

// node returns a command that finds the packages, and has no proxy to use.
func node(tb testing.TB, args ...string) *exec.Cmd {
	tb.Helper()
	i, err := install()
	if err != nil {
		tb.Fatal(err)
	}
	cmd := exec.Command(filepath.Join(i.programs, "node"), args...)
	cmd.Dir, cmd.Env = i.project, []string{}
	return cmd
}

// Conformance runs one scenario of the suite against a server, and returns its report.
func Conformance(tb testing.TB, url, scenario string) (string, error) {
	tb.Helper()
	cmd := node(tb)
	cmd.Args = append(cmd.Args, filepath.Join(cmd.Dir, "node_modules", ".bin", "conformance"), "server", "--url", url, "--scenario", scenario)
	cmd.Dir = tb.TempDir()
	report, err := cmd.CombinedOutput()
	return string(report), err
}
