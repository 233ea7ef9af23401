//go:build linux

package workspace

import (
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/sandboxtest"
)

func TestContract(t *testing.T) {
	for _, fileSystem := range []string{"tmpfs", "ext4"} {
		t.Run(fileSystem, func(t *testing.T) {
			sandboxtest.TestWorkspace(t, func(t *testing.T) sandboxtest.WorkspaceFixture {
				f := newFixture(t, fileSystem)
				return sandboxtest.WorkspaceFixture{Workspace: f.Workspace, WriteAsCommand: func(path string, content []byte) {
					f.during(1, func() { f.shell(`printf %s "$2" > "$1"`, path, string(content)) })
				}}
			})
		})
	}
}

func TestOpenRefusesAnIncompleteConfig(t *testing.T) {
	root, err := os.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Open(Config{Root: root}); !errors.Is(err, sandbox.ErrRejected) {
		t.Errorf("got the error %v, want %s", err, sandbox.ErrRejected)
	}
	if err := root.Close(); !errors.Is(err, os.ErrClosed) {
		t.Errorf("the root was left open: closing it gave %v", err)
	}
}

func TestCloseEndsTransfers(t *testing.T) {
	f := newFixture(t, "tmpfs")
	f.upload("file", "x")
	closing := iofunc.Reader(func(p []byte) (int, error) { return len(p), f.Close() })
	_, err := f.Write(t.Context(), "endless", closing, sandbox.WriteOptions{MaxBytes: 1 << 40})
	f.wantError(err, sandbox.ErrGone)
	f.wantNothingStaged()

	f.wantUnreadable("file", sandbox.ErrGone)
	f.wantError(f.Mkdir(t.Context(), "."), sandbox.ErrGone)
	f.wantError(f.BeginCommand(t.Context(), false), sandbox.ErrGone)
	f.must(f.Close())
}

func (f *fixture) wantNothingStaged() {
	f.Helper()
	if entries, err := os.ReadDir(f.path("../state")); err != nil || len(entries) != 1 {
		f.Errorf("the state directory holds %v, %v; want only the record", entries, err)
	}
}

func TestOpenSweepsUnfinishedWrites(t *testing.T) {
	f := newFixture(t, "tmpfs")
	f.must(os.WriteFile(f.path("../state/"+stagedPrefix+"x"), nil, 0o600))
	f.reopen(func(*Config) {})
	f.wantNothingStaged()
}

func TestSandboxUserOwnsWhatThePortMakes(t *testing.T) {
	f := newFixture(t, "ext4")
	f.shell(`test -z "$(ls -A)"`)
	defer unix.Umask(unix.Umask(0o777))
	f.upload("a/b/c.txt", "x")
	f.must(f.Symlink(t.Context(), "a/link", "b"))
	unix.Umask(0o022)
	f.shell(`test "$(stat -c %u:%g:%a a a/b a/b/c.txt a/link | xargs)" = "1000:1000:755 1000:1000:755 1000:1000:644 1000:1000:777"`)
	f.shell(`echo x >> a/b/c.txt && touch a/b/d && rm -r a`)
}

func TestNamesAndContentAreBytes(t *testing.T) {
	f := newFixture(t, "ext4")
	f.wantChanges(`echo x > "résumé 表 #1+50%.txt"; printf "caf\351\r\n" > "$(printf "\351")"`, "CREATED résumé 表 #1+50%.txt", "CREATED \xe9")
	f.wantContent("résumé 表 #1+50%.txt", "x\n")
	f.wantContent("\xe9", "caf\xe9\r\n")
}

func TestWriteIsInvisibleUntilItEnds(t *testing.T) {
	f := newFixture(t, "tmpfs")
	f.upload("old", "old")
	for _, name := range []string{"old", "new/file"} {
		midway := iofunc.Reader(func([]byte) (int, error) {
			f.wantListing("old", false)
			f.wantContent("old", "old")
			return 0, unix.ENOSPC
		})
		_, err := f.Write(t.Context(), name, io.MultiReader(strings.NewReader("new"), midway), sandbox.WriteOptions{MaxBytes: 9})
		// It was the sender's disk that was full.
		f.wantError(err, sandbox.ErrUnavailable)
	}
	f.wantNothingStaged()
}

func TestReadOfAFileThatChangesSize(t *testing.T) {
	f := newFixture(t, "tmpfs")
	const size = 3 * len(buffer{})
	for newSize, want := range map[int]int{2 * size: size, size / 2: size / 2} {
		f.upload("file", strings.Repeat("x", size))
		resizing := iofunc.Writer(func(p []byte) (int, error) { return len(p), os.Truncate(f.path("file"), int64(newSize)) })
		transfer, err := f.Read(t.Context(), "file", resizing, 1<<30)
		if err != nil || transfer.SizeBytes != int64(want) || transfer.SHA256 != hexDigest(strings.Repeat("x", want)) {
			t.Errorf("resized to %d: got %+v, %v; want %d bytes and their digest", newSize, transfer, err, want)
		}
	}
}

func TestTransfersUseFlatMemory(t *testing.T) {
	f := newFixture(t, "tmpfs")
	const size = 12 << 20
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	endless := iofunc.Reader(func(p []byte) (int, error) { return len(p), nil })
	_, err := f.Write(t.Context(), "file", io.LimitReader(endless, size), sandbox.WriteOptions{MaxBytes: size})
	f.must(err)
	_, err = f.Read(t.Context(), "file", io.Discard, size)
	f.must(err)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 1<<20 {
		t.Errorf("moving %d bytes allocated %d", size, allocated)
	}
}

func TestFullVolume(t *testing.T) {
	onEachFileSystem(t, func(t *testing.T, f *fixture) {
		f.writeAsTool("tool", "text")
		f.wantError(f.tryWrite("tool", strings.Repeat("x", 17<<20), false), sandbox.ErrWorkspaceFull)
		f.wantNothingStaged()
		f.wantWriter("tool", sandbox.ToolWritten)

		f.wantChanges(`mkdir many; cat /dev/zero > filler || true`, "CREATED filler")
		f.wantChanges(`printf TEXT 1<> tool`, "MODIFIED tool")
		// Enough to reach blocks of the record that were never written.
		for i := range 100 {
			f.writeAsTool(fmt.Sprint("many/", i), "")
		}
		f.reopen(func(*Config) {})
		f.wantWriter("tool", sandbox.SandboxWritten)
		f.wantWriter("many/99", sandbox.ToolWritten)
		f.wantChanges(`rm filler`, "DELETED filler")

		// Three inodes: enough for the staged file and two of its parents.
		f.shell(`seq -f many/%g 5000 | xargs touch || true; rm many/[123]`)
		f.wantError(f.tryWrite("a/b/c/file", "", false), sandbox.ErrWorkspaceFull)
		f.must(f.Remove(t.Context(), "many"))
		f.wantListing("tool", false)
		f.wantNothingStaged()
	})
}

func BenchmarkOpen(b *testing.B) {
	for _, fileSystem := range []string{"tmpfs", "ext4"} {
		b.Run(fileSystem, func(b *testing.B) {
			f := newFixture(b, fileSystem)
			for b.Loop() {
				f.must(os.Remove(f.path("../state/" + recordName)))
				f.reopen(func(*Config) {})
			}
		})
	}
}
