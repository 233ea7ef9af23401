// Package e2bsdk runs JavaScript tests on E2B's SDKs, unmodified, against one server
// on loopback. Start at [Release.Run].
//
// The SDKs call E2B's own service unless they are told otherwise, so the Node process
// can connect to nothing but that server, and an attempt fails the test. The first
// use on a machine installs Node from conda-forge, and the packages with npm.
package e2bsdk

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/internal/npm"
)

//go:embed *.mjs
var scripts embed.FS

// Release is a version of `e2b`, with one of `@e2b/code-interpreter`.
type Release struct{ project npm.Project }

func release(e2b, interpreter string) Release {
	return Release{npm.NewProject("e2b-sdk", "e2b@"+e2b, "@e2b/code-interpreter@"+interpreter)}
}

// Releases are those that the tests know, by the version of `e2b`.
var Releases = map[string]Release{
	"2.45":    release("2.45.0", "2.7.0"),
	Reference: release("2.51.0", "2.8.0"),
	Newest:    release("2.62.1", "2.9.1"),
}

// The releases that every run of the tests uses.
const (
	Reference = "2.51"
	Newest    = "2.62"
)

// Target is a server, and what the tests are told.
type Target struct {
	URL, APIKey string
	// Env has more variables, as NAME=VALUE.
	Env []string
}

// record is a line of what the scripts write down. It has Test, Dialed or Called.
type record struct {
	Test, Failure string
	Dialed        string
	Called        []string
	Milliseconds  float64
}

// Run runs a file of node:test cases, each of which becomes a subtest. It may import
// the files beside it. Run returns the SDKs' methods that were called, as Class.method.
func (r Release) Run(t *testing.T, target Target, file string) (called []string) {
	t.Helper()
	records, output, err := r.run(t, target, file)
	var cases, failures int
	for _, record := range records {
		called = append(called, record.Called...)
		if record.Dialed != "" {
			t.Errorf("the SDK tried to connect to %s", record.Dialed)
		} else if record.Test != "" {
			cases++
			t.Run(record.Test, func(t *testing.T) {
				t.Logf("it took %.0f ms", record.Milliseconds)
				if record.Failure != "" {
					failures++
					t.Error(record.Failure)
				}
			})
		}
	}
	if cases == 0 || err != nil && failures == 0 {
		t.Errorf("%s ended with %v, after %d cases", file, err, cases)
	}
	if t.Failed() && len(output) > 0 {
		t.Logf("Node's output:\n%s", output)
	}
	return called
}

func (r Release) run(t *testing.T, target Target, file string) (records []record, output []byte, exit error) {
	t.Helper()
	cmd := r.node(t, os.DirFS(filepath.Dir(file)), "--import=./rig/confine.mjs", "--import=./rig/calls.mjs", "--test-reporter=./rig/report.mjs",
		// After an error, the SDKs leave a timer of a minute running.
		"--test-force-exit", filepath.Base(file))
	journal := filepath.Join(cmd.Dir, "journal")
	cmd.Env = append([]string{"E2B_API_URL=" + target.URL, "E2B_SANDBOX_URL=" + target.URL, "E2B_API_KEY=" + target.APIKey, "RIG_JOURNAL=" + journal}, target.Env...)
	output, exit = cmd.CombinedOutput()
	text, _ := os.ReadFile(journal) // Without it there are no cases, which is a failure.
	for line := range bytes.Lines(text) {
		var next record
		if err := json.Unmarshal(line, &next); err != nil {
			t.Fatal(err)
		}
		records = append(records, next)
	}
	return records, output, exit
}

// node returns a command in a new folder that has some files, the rig's scripts, and the packages.
func (r Release) node(t *testing.T, files fs.FS, args ...string) *exec.Cmd {
	t.Helper()
	cmd, dir := r.project.Node(t, args...), t.TempDir()
	if err := errors.Join(
		os.CopyFS(dir, files), os.CopyFS(filepath.Join(dir, "rig"), scripts),
		os.Symlink(filepath.Join(cmd.Dir, "node_modules"), filepath.Join(dir, "node_modules")),
	); err != nil {
		t.Fatal(err)
	}
	cmd.Dir = dir
	return cmd
}
