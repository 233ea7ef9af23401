//go:build linux

package workspace

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// The argv[0] of a test binary that has a mount namespace of its own, as root
// on the host or as root of a user namespace.
const (
	asHostRoot = "workspace.test (host root)"
	asRootless = "workspace.test (rootless)"
)

// TestMain starts the tests again in a mount namespace, which takes their
// volumes with it however they end.
func TestMain(m *testing.M) {
	if os.Args[0] == asHostRoot || os.Args[0] == asRootless {
		goleak.VerifyTestMain(m)
	}
	runtime.LockOSThread()
	tests := &exec.Cmd{
		Path: "/proc/self/exe", Args: append([]string{asHostRoot}, os.Args[1:]...), Stdout: os.Stdout, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL},
	}
	if err := tests.Run(); err != nil {
		fmt.Fprintf(os.Stderr, "%v (these tests mount volumes, so they need root; `make test` provides it)\n", err)
		os.Exit(1)
	}
}

// TestRootless repeats the tests that need only a tmpfs, as a node without root.
func TestRootless(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	nobody := []syscall.SysProcIDMap{{HostID: 65534, Size: 1}}
	tests := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{asRootless, "-test.v", "-test.run=^Test(Contract|ModeZero|FullVolume|MappedWrites)$/tmpfs"},
		Env: []string{},
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS, UidMappings: nobody, GidMappings: nobody,
			Credential: &syscall.Credential{NoSetGroups: true}, Pdeathsig: unix.SIGKILL,
		},
	}
	if output, err := tests.CombinedOutput(); err != nil || !strings.Contains(string(output), "PASS: TestModeZero/tmpfs") {
		t.Fatalf("%v\n%s", err, output)
	}
}

// A fixture is a workspace on a volume of its own, of 16 MiB.
type fixture struct {
	testing.TB
	*Workspace
	volume string
	user   int
}

func onEachFileSystem(t *testing.T, test func(*testing.T, *fixture)) {
	for _, fileSystem := range []string{"tmpfs", "ext4"} {
		t.Run(fileSystem, func(t *testing.T) { test(t, newFixture(t, fileSystem)) })
	}
}

// newFixture also checks that the test leaves no descriptor open on the volume.
func newFixture(t testing.TB, fileSystem string) *fixture {
	f := &fixture{TB: t, volume: t.TempDir(), user: 1000}
	if os.Args[0] == asRootless {
		f.user = 0
	}
	if fileSystem == "tmpfs" {
		f.must(unix.Mount("tmpfs", f.volume, "tmpfs", 0, "size=16m,nr_inodes=4096"))
	} else {
		image := filepath.Join(t.TempDir(), "image")
		// Small inodes have room only for whole seconds.
		inodeBytes := map[string]string{"ext4": "256", "coarse ext4": "128"}[fileSystem]
		f.run(exec.Command("mkfs.ext4", "-q", "-O", "^has_journal", "-m", "0", "-b", "4096", "-I", inodeBytes, "-N", "4096", image, "16M"))
		f.run(exec.Command("mount", "-o", "loop,nobarrier", image, f.volume))
	}
	t.Cleanup(func() {
		if f.Workspace != nil {
			f.must(f.Close())
		}
		descriptors, _ := filepath.Glob("/proc/self/fd/*")
		for _, descriptor := range descriptors {
			if target, _ := os.Readlink(descriptor); strings.HasPrefix(target, f.volume) {
				t.Errorf("%s is still open", target)
			}
		}
		f.must(unix.Unmount(f.volume, unix.MNT_DETACH))
	})
	for _, directory := range []string{f.path("."), f.path("../state")} {
		f.must(errors.Join(os.Mkdir(directory, 0o700), os.Chown(directory, f.user, f.user)))
	}
	f.reopen(func(*Config) {})
	return f
}

func (f *fixture) reopen(adjust func(*Config)) {
	f.Helper()
	if f.Workspace != nil {
		f.must(f.Close())
	}
	root, rootErr := os.Open(f.path("."))
	state, err := os.Open(f.path("../state"))
	f.must(errors.Join(rootErr, err))
	config := Config{Root: root, State: state, UID: f.user, GID: f.user, HashBudget: 16 << 20}
	adjust(&config)
	f.Workspace, err = Open(config)
	f.must(err)
}

// path returns the host's path for a workspace path.
func (f *fixture) path(name string) string { return filepath.Join(f.volume, "workspace", name) }

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) run(command *exec.Cmd) {
	f.Helper()
	if output, err := command.CombinedOutput(); err != nil {
		f.Fatalf("%s: %v\n%s", command, err, output)
	}
}

// shell runs a script in the workspace, as the sandbox's user.
func (f *fixture) shell(script string, args ...string) {
	f.Helper()
	root, err := os.Open(f.path("."))
	f.must(err)
	defer root.Close()
	command := exec.Command("/bin/sh", append([]string{"-ec", script, "sh"}, args...)...)
	// That user can't pass through the directories above.
	command.Dir = fmt.Sprint("/proc/self/fd/", root.Fd())
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(f.user), Gid: uint32(f.user), NoSetGroups: true}}
	f.run(command)
}

// during returns the changes that act makes.
func (f *fixture) during(maxEntries int, act func()) (changes []sandbox.FileChange, truncated bool) {
	f.Helper()
	f.must(f.BeginCommand(f.Context(), false))
	act()
	changes, truncated, err := f.EndCommand(f.Context(), maxEntries)
	f.must(err)
	return changes, truncated
}

func (f *fixture) tryWrite(name, content string, byTool bool) error {
	_, err := f.Write(f.Context(), name, strings.NewReader(content), sandbox.WriteOptions{MaxBytes: 1 << 30, ByTool: byTool})
	return err
}

func (f *fixture) upload(name, content string) { f.Helper(); f.must(f.tryWrite(name, content, false)) }

func (f *fixture) writeAsTool(name, content string) {
	f.Helper()
	f.must(f.tryWrite(name, content, true))
}

func (f *fixture) tryRead(name string) (string, error) {
	var content strings.Builder
	_, err := f.Read(f.Context(), name, &content, 1<<30)
	return content.String(), err
}

func (f *fixture) wantContent(name, want string) {
	f.Helper()
	if got, err := f.tryRead(name); got != want || err != nil {
		f.Errorf("%.100q holds %q, %v; want %q", name, got, err, want)
	}
}

func (f *fixture) wantError(err error, want sandbox.Code) {
	f.Helper()
	if !errors.Is(err, want) || strings.Contains(err.Error(), f.volume) {
		f.Errorf("got the error %v, want %s and no host path", err, want)
	}
}

func (f *fixture) wantUnreadable(name string, want sandbox.Code) {
	f.Helper()
	_, err := f.Read(f.Context(), name, io.Discard, 1<<30)
	f.wantError(err, want)
}

func (f *fixture) wantListing(want string, truncated bool) {
	f.Helper()
	listing, err := f.List(f.Context(), ".", sandbox.ListOptions{Recursive: true})
	f.must(err)
	var paths []string
	for _, entry := range listing.Entries {
		paths = append(paths, entry.Path)
	}
	if got := strings.Join(paths, " "); got != want || listing.Truncated != truncated {
		f.Errorf("listed %q, truncated %t; want %q, truncated %t", got, listing.Truncated, want, truncated)
	}
}

func (f *fixture) wantWriter(name string, want sandbox.Provenance) {
	f.Helper()
	if got, err := f.Provenance(f.Context(), name); got != want || err != nil {
		f.Errorf("Provenance(%q) = %q, %v; want %q", name, got, err, want)
	}
}

// mapFile maps a file for writing, until the test ends.
func (f *fixture) mapFile(name string, size int) []byte {
	file, err := os.OpenFile(f.path(name), os.O_RDWR, 0)
	f.must(err)
	defer file.Close()
	mapping, err := unix.Mmap(fd(file), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	f.must(err)
	f.Cleanup(func() { f.must(unix.Munmap(mapping)) })
	return mapping
}

// tick waits for the volume's clock to pass the time of every change so far.
func (f *fixture) tick() {
	for first := int64(0); ; {
		now, err := volumeTime(f.config.State)
		f.must(err)
		if first == 0 {
			first = now
		} else if now > first {
			return
		}
	}
}
