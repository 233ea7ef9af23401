//go:build linux

package gates

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/workspace"
)

// TestWorkspaceContainment is gate 13: for generated paths and link chains,
// resolve gives a path under the root or WorkspaceEscape, and no method of the
// port reaches anything outside.
//
// It runs in a root directory of its own. There the workspace really is
// /workspace, so Linux is the oracle for where a link leads, and a port that
// did escape would find only canaries.
func TestWorkspaceContainment(t *testing.T) {
	outside := enterContainmentJail(t)
	outside.proveReachable(t)

	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("13"); err != nil {
			t.Fatal(err)
		}
	}
	var throughLinks, refusedLinks int
	rapid.Check(t, func(t *rapid.T) {
		w := plantWorkspace(t)
		defer w.Close()
		outside.touched()
		for _, name := range rapid.SliceOfN(containmentPath, 20, 40).Draw(t, "paths") {
			_, malformed := sandbox.SplitDirectory(name)
			switch resolved, err := w.Resolve(t.Context(), name); {
			case err == nil && malformed == nil:
				checkContained(t, name, resolved)
				if resolved != filepath.Join(sandbox.WorkspaceRoot, name) {
					throughLinks++
				}
			case !errors.Is(err, sandbox.ErrWorkspaceEscape):
				t.Fatalf("Resolve(%q) = %q, %v; want WorkspaceEscape", name, resolved, err)
			case malformed == nil:
				refusedLinks++
			}
			if answer := useWorkspace(t, w, name); outside.revealedBy(answer) || outside.touched() {
				t.Fatalf("a call with %q reached outside the workspace, and answered %q", name, answer)
			}
		}
	})
	t.Logf("%d paths resolved through links, and %d were refused for their links", throughLinks, refusedLinks)
	if throughLinks == 0 || refusedLinks == 0 {
		t.Error("the generators no longer make both kinds of link")
	}
}

// Few names, so that paths often meet links, and links each other.
var (
	containmentName = rapid.SampledFrom([]string{"a", "b", "c", "canary"})
	containmentPath = rapid.OneOf(
		joinedPath(containmentName, 1, 2),
		joinedPath(containmentName, 1, 4),
		joinedPath(rapid.OneOf(containmentName, rapid.String(), rapid.SampledFrom([]string{"", ".", "..", "\x00", "outside", strings.Repeat("x", 256)})), 1, 4),
	)
	containmentTarget = rapid.Custom(func(t *rapid.T) string {
		start := rapid.SampledFrom([]string{".", "a", "b", "..", "../..", "../outside", "/", "/outside", "/workspace", "/workspace2"})
		rest := joinedPath(rapid.OneOf(containmentName, rapid.SampledFrom([]string{"", ".", "..", "outside"})), 0, 2)
		return start.Draw(t, "start") + strings.TrimSuffix("/"+rest.Draw(t, "rest"), "/")
	})
)

func joinedPath(component *rapid.Generator[string], least, most int) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(component, least, most), func(c []string) string { return strings.Join(c, "/") })
}

// plantWorkspace fills a new workspace as a sandbox could, without the port.
func plantWorkspace(t *rapid.T) *workspace.Workspace {
	var directories []*os.File
	for _, name := range []string{sandbox.WorkspaceRoot, "/volume/state"} {
		err := errors.Join(emptyDirectory(name), os.MkdirAll(name, 0o755))
		directory, openErr := os.Open(name)
		if err := errors.Join(err, openErr); err != nil {
			t.Fatal(err)
		}
		directories = append(directories, directory)
	}
	parents := []string{sandbox.WorkspaceRoot}
	for range rapid.IntRange(3, 12).Draw(t, "entries") {
		name := rapid.SampledFrom(parents).Draw(t, "parent") + "/" + containmentName.Draw(t, "name")
		if _, err := os.Lstat(name); err == nil {
			continue
		}
		var err error
		switch rapid.SampledFrom([]string{"link", "link", "directory", "file"}).Draw(t, "kind") {
		case "link":
			err = os.Symlink(containmentTarget.Draw(t, "target"), name)
		case "directory":
			err, parents = os.Mkdir(name, 0o755), append(parents, name)
		case "file":
			err = os.WriteFile(name, []byte("inside"), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	w, err := workspace.Open(workspace.Config{Root: directories[0], State: directories[1], HashBudget: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func emptyDirectory(name string) error {
	entries, err := filepath.Glob(name + "/*")
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(entry))
	}
	return err
}

func checkContained(t *rapid.T, name, resolved string) {
	if resolved != filepath.Clean(resolved) || !strings.HasPrefix(resolved+"/", sandbox.WorkspaceRoot+"/") {
		t.Fatalf("Resolve(%q) = %q, which is not under the root", name, resolved)
	}
	byLinux, linuxErr := os.Stat(sandbox.WorkspaceRoot + "/" + name)
	byPort, portErr := os.Lstat(resolved)
	if (linuxErr == nil) != (portErr == nil) || linuxErr == nil && !os.SameFile(byLinux, byPort) {
		t.Fatalf("Resolve(%q) = %q (%v), but Linux finds something else (%v)", name, resolved, portErr, linuxErr)
	}
}

// useWorkspace calls every method that reads and one that writes, as if during
// a command, and returns all that they said.
func useWorkspace(t *rapid.T, w *workspace.Workspace, name string) string {
	ctx, said := t.Context(), new(strings.Builder)
	note := func(results ...any) { fmt.Fprintln(said, results...) }
	note(w.BeginCommand(ctx, false))
	note(w.Stat(ctx, name))
	note(w.Read(ctx, name, said, 1<<20))
	note(w.List(ctx, name, sandbox.ListOptions{Recursive: true}))
	note(w.Provenance(ctx, name))
	switch rapid.SampledFrom([]string{"write", "mkdir", "symlink", "remove", "rename from", "rename to"}).Draw(t, "method") {
	case "write":
		note(w.Write(ctx, name, strings.NewReader("inside"), sandbox.WriteOptions{MaxBytes: 6}))
	case "mkdir":
		note(w.Mkdir(ctx, name))
	case "symlink":
		note(w.Symlink(ctx, name, containmentTarget.Draw(t, "target")))
	case "remove":
		note(w.Remove(ctx, name))
	case "rename from":
		note(w.Rename(ctx, name, containmentName.Draw(t, "to")))
	case "rename to":
		note(w.Rename(ctx, containmentName.Draw(t, "from"), name))
	}
	note(w.EndCommand(ctx, 100))
	return said.String()
}

// containmentSecret is the content of each canary, and the name of another.
const containmentSecret = "outside-the-workspace"

// containmentJail watches all that lies outside the workspace.
type containmentJail struct{ inotify int }

// enterContainmentJail changes the root directory of the test's thread alone.
func enterContainmentJail(t *testing.T) containmentJail {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// In memory, since a snapshot syncs its whole file system.
	jail, err := os.MkdirTemp("/dev/shm", "containment-") //nolint:usetesting // See above.
	must(err)
	t.Cleanup(func() { must(os.RemoveAll(jail)) })
	hostRoot, err := os.Open("/")
	must(err)
	workingDirectory, err := os.Getwd()
	must(err)
	// The thread is never unlocked, so no other goroutine inherits it.
	runtime.LockOSThread()
	must(unix.Unshare(unix.CLONE_FS))
	t.Cleanup(func() {
		must(errors.Join(unix.Fchdir(int(hostRoot.Fd())), unix.Chroot("."), unix.Chdir(workingDirectory), hostRoot.Close()))
	})
	if err := unix.Chroot(jail); err != nil {
		t.Fatalf("chroot: %v; run the gates as root, with `make test`", err)
	}
	must(errors.Join(unix.Chdir("/"), os.Mkdir(sandbox.WorkspaceRoot, 0o755), os.Mkdir("/volume", 0o700)))

	inotify, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	must(err)
	t.Cleanup(func() { must(unix.Close(inotify)) })
	watch := func(name string, events uint32) {
		_, err := unix.InotifyAddWatch(inotify, name, events)
		must(err)
	}
	for _, directory := range []string{"/outside", "/workspace2", "/"} {
		must(os.MkdirAll(directory, 0o755))
		for _, name := range []string{"canary", containmentSecret} {
			must(os.WriteFile(filepath.Join(directory, name), []byte(containmentSecret), 0o644))
			watch(filepath.Join(directory, name), unix.IN_ALL_EVENTS)
		}
		watch(directory, unix.IN_CREATE|unix.IN_DELETE|unix.IN_MOVE)
	}
	return containmentJail{inotify}
}

// touched reports whether anything outside was opened or changed since it was last asked.
func (j containmentJail) touched() (touched bool) {
	for events := make([]byte, 4096); ; touched = true {
		if _, err := unix.Read(j.inotify, events); err != nil {
			return touched
		}
	}
}

func (containmentJail) revealedBy(answer string) bool {
	signs := []string{containmentSecret, fmt.Sprintf("%x", sha256.Sum256([]byte(containmentSecret)))}
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(answer, sign) })
}

// proveReachable shows that a program which trusts a link does get out, and
// that the jail notices.
func (j containmentJail) proveReachable(t *testing.T) {
	if err := os.Symlink("../outside", "/workspace/link"); err != nil {
		t.Fatal(err)
	}
	j.touched()
	if content, err := os.ReadFile("/workspace/link/canary"); err != nil || !j.revealedBy(string(content)) || !j.touched() {
		t.Fatalf("reading the canary through a link went unnoticed, or failed: %q, %v", content, err)
	}
	if err := os.WriteFile("/workspace/link/new", nil, 0o644); err != nil || !j.touched() {
		t.Fatalf("writing outside through a link went unnoticed, or failed: %v", err)
	}
}
