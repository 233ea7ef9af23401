//go:build linux

// Package product installs the built programs for one test, and runs them as a
// user or as control would. Start at [Install].
//
// Each installation has its own copy of the programs and its own data
// directory, so whatever it leaves on the machine can be traced to it. Leaving
// anything fails the test.
package product

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/testimage"
)

var programNames = []string{"glovebox", "glovebox-node", "glovebox-guest", "glovebox-runsc"}

// nobody is the user of an installation without root.
const nobody = 65534

// Installation is Glovebox, set up for one test.
type Installation struct {
	// Programs holds the four programs.
	Programs string
	DataDir  string
	// WorkDir is where commands start, and is the test's to fill.
	WorkDir string

	// DaemonCgroups holds patterns for the cgroups that a daemon makes for sandboxes.
	DaemonCgroups []string

	user  *syscall.Credential
	nodes *nodeWatch

	mu sync.Mutex
	// dataDirs holds DataDir, and that of each [Service].
	dataDirs []string

	// starting guards embedded.
	starting sync.Mutex
	embedded []*Node
}

// Root returns the top of the checkout.
func Root(tb testing.TB) string {
	tb.Helper()
	directory, err := os.Getwd()
	for ; err == nil && directory != "/"; directory = filepath.Dir(directory) {
		if _, err := os.Stat(filepath.Join(directory, "go.mod")); err == nil {
			return directory
		}
	}
	tb.Fatalf("the test is not running in a checkout (%v)", err)
	return ""
}

// Install installs what `make build` built, to run as root.
func Install(tb testing.TB) *Installation { return install(tb, nil) }

// InstallRootless is like [Install], for a user without root.
func InstallRootless(tb testing.TB) *Installation {
	return install(tb, &syscall.Credential{Uid: nobody, Gid: nobody})
}

func install(tb testing.TB, user *syscall.Credential) *Installation {
	tb.Helper()
	if os.Geteuid() != 0 {
		tb.Fatal("this test needs root; run `make test`")
	}
	// Not tb.TempDir, which only root could enter.
	top, err := os.MkdirTemp("", "glovebox-test-") //nolint:usetesting // See above.
	must(tb, err)
	tb.Cleanup(func() { must(tb, os.RemoveAll(top)) })
	must(tb, os.Chmod(top, 0o755))
	i := &Installation{Programs: filepath.Join(top, "bin"), DataDir: filepath.Join(top, "data"), WorkDir: filepath.Join(top, "work"), user: user}
	must(tb, os.Mkdir(i.Programs, 0o755))
	i.mkdirForUser(tb, i.WorkDir)
	for _, name := range programNames {
		if err := copyFile(filepath.Join(i.Programs, name), filepath.Join(Root(tb), "bin", name)); err != nil {
			tb.Fatalf("%v; run `make build`", err)
		}
	}
	i.nodes = watchNodes(tb)
	i.addDataDir(tb, i.DataDir)
	tb.Cleanup(func() { i.AssertNothingLeft(tb) })
	return i
}

func (i *Installation) mkdirForUser(tb testing.TB, directory string) {
	tb.Helper()
	must(tb, os.Mkdir(directory, 0o755))
	if i.user != nil {
		must(tb, os.Chown(directory, nobody, nobody))
	}
}

// addDataDir makes a data directory, and has the search for leftovers cover it.
func (i *Installation) addDataDir(tb testing.TB, directory string) {
	tb.Helper()
	nodes := filepath.Join(directory, "nodes")
	i.mkdirForUser(tb, directory)
	i.mkdirForUser(tb, nodes)
	i.nodes.add(tb, nodes)
	i.mu.Lock()
	defer i.mu.Unlock()
	i.dataDirs = append(i.dataDirs, directory)
}

func copyFile(to, from string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	// A process forked meanwhile would hold the file open, and exec would fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Command returns `glovebox ARG...`, with the installation's data directory and
// an empty environment.
func (i *Installation) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(i.Programs, "glovebox"), append([]string{"--data-dir", i.DataDir}, args...)...)
	cmd.Dir, cmd.Env = i.WorkDir, []string{}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: i.user}
	return cmd
}

// Outcome is how a program ended.
type Outcome struct {
	Stdout, Stderr string
	ExitCode       int
}

// Finish runs a command to its end.
func Finish(tb testing.TB, cmd *exec.Cmd) Outcome {
	tb.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		tb.Fatal(err)
	}
	return Outcome{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}
}

// Glovebox runs `glovebox ARG...`.
func (i *Installation) Glovebox(tb testing.TB, args ...string) Outcome {
	tb.Helper()
	return Finish(tb, i.Command(args...))
}

// WriteFile writes a file in WorkDir, and returns its path.
func (i *Installation) WriteFile(tb testing.TB, name, content string) string {
	tb.Helper()
	path := filepath.Join(i.WorkDir, name)
	must(tb, os.MkdirAll(filepath.Dir(path), 0o755))
	must(tb, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// ImageArchive returns the test image's tarball, where the installation's user can read it.
func (i *Installation) ImageArchive(tb testing.TB) string {
	tb.Helper()
	return i.Reachable(tb, testimage.Tarball(tb))
}

// Reachable returns a file, or a copy of it that the installation's user can read.
func (i *Installation) Reachable(tb testing.TB, path string) string {
	tb.Helper()
	if i.user == nil {
		return path
	}
	reachable := filepath.Join(filepath.Dir(i.WorkDir), filepath.Base(path))
	must(tb, copyFile(reachable, path))
	return reachable
}

// ImportImage imports the test image as an OCI image.
func (i *Installation) ImportImage(tb testing.TB) sandbox.Digest {
	tb.Helper()
	outcome := i.Glovebox(tb, "image", "import", "--json", "--name", "test", i.ImageArchive(tb))
	var entry struct{ Digest sandbox.Digest }
	if err := json.NewDecoder(strings.NewReader(outcome.Stdout)).Decode(&entry); err != nil {
		tb.Fatalf("importing the test image: %v: %+v", err, outcome)
	}
	return entry.Digest
}
