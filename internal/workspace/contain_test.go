//go:build linux

package workspace

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func TestLongestPath(t *testing.T) {
	f := newFixture(t, "tmpfs")
	longest := strings.Repeat(strings.Repeat("d", 254)+"/", 16) + strings.Repeat("f", 16)
	if len(longest) != sandbox.MaxPathBytes {
		t.Fatalf("the path has %d bytes", len(longest))
	}
	f.wantChangesOf(func() { f.writeAsTool(longest, "x") }, false, "CREATED "+longest)
	f.wantContent(longest, "x")
	f.wantWriter(longest, sandbox.ToolWritten)

	f.must(f.Symlink(t.Context(), "link", longest[:4000]))
	f.wantUnreadable("link/"+strings.Repeat("x", 100), sandbox.ErrWorkspaceEscape)
}

func TestResolvingIsBounded(t *testing.T) {
	f := newFixture(t, "tmpfs")
	f.upload("file", "x")
	f.must(f.Symlink(t.Context(), "slow", strings.Repeat("./", 2000)))
	f.wantContent("slow/slow/file", "x")
	f.wantUnreadable("slow/slow/slow/file", sandbox.ErrWorkspaceEscape)
}

func TestSpecialFilesAreNeverOpened(t *testing.T) {
	f := newFixture(t, "ext4")
	f.shell(`mkfifo fifo`)
	f.must(unix.Mknod(f.path("socket"), unix.S_IFSOCK|0o644, 0))
	opens, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	f.must(err)
	defer unix.Close(opens)
	_, err = unix.InotifyAddWatch(opens, f.path("fifo"), unix.IN_OPEN)
	f.must(err)

	for _, name := range []string{"fifo", "socket"} {
		f.wantUnreadable(name, sandbox.ErrConflict)
		f.wantError(f.tryWrite(name, "x", false), sandbox.ErrConflict)
		f.wantWriter(name, sandbox.UnknownWriter)
	}
	f.wantListing("fifo socket", false)
	f.wantChanges(`true`)
	if _, err := unix.Read(opens, make([]byte, 4096)); !errors.Is(err, unix.EAGAIN) {
		t.Errorf("the FIFO was opened (%v)", err)
	}
}

func TestMountsAreNotCrossed(t *testing.T) {
	f := newFixture(t, "tmpfs")
	f.shell(`mkdir mounted`)
	outside := t.TempDir()
	f.must(os.WriteFile(outside+"/canary", nil, 0o644))
	f.must(unix.Mount(outside, f.path("mounted"), "", unix.MS_BIND, ""))

	f.wantUnreadable("mounted/canary", sandbox.ErrWorkspaceEscape)
	f.wantError(f.tryWrite("mounted/new", "x", false), sandbox.ErrWorkspaceEscape)
	f.wantError(f.Remove(t.Context(), "mounted"), sandbox.ErrWorkspaceEscape)
	f.wantListing("mounted", true)
	if entries, err := os.ReadDir(outside); err != nil || len(entries) != 1 {
		t.Errorf("the mounted directory holds %v, %v", entries, err)
	}
}

func TestAnotherUsersFileIsRefused(t *testing.T) {
	f := newFixture(t, "tmpfs")
	f.wantChangesOf(func() { f.must(os.WriteFile(f.path("foreign"), []byte("x"), 0o644)) }, false, "CREATED foreign unhashed")
	f.wantUnreadable("foreign", sandbox.ErrWorkspaceEscape)
}

func TestHardLinksOnASharedVolume(t *testing.T) {
	f := newFixture(t, "ext4")
	f.upload("file", "neighbour's")
	f.must(os.Link(f.path("file"), f.path("../neighbour")))
	f.wantContent("file", "neighbour's")

	f.reopen(func(c *Config) { c.Shared = true })
	f.wantUnreadable("file", sandbox.ErrWorkspaceEscape)
	f.wantChanges(`mv file moved`, "DELETED file", "CREATED moved unhashed")
	f.upload("moved", "ours")
	if content, err := os.ReadFile(f.path("../neighbour")); string(content) != "neighbour's" {
		t.Errorf("the other link holds %q, %v", content, err)
	}
}

// TestSwappingDirectoriesAndLinks works on names that a goroutine keeps
// exchanging with a FIFO and with links to the outside.
func TestSwappingDirectoriesAndLinks(t *testing.T) {
	onEachFileSystem(t, func(t *testing.T, f *fixture) {
		const secret = "SECRET"
		f.must(os.Mkdir(f.path("../outside"), 0o755))
		for _, name := range []string{"file", secret} {
			canary := f.path("../outside/" + name)
			f.must(errors.Join(os.WriteFile(canary, []byte(secret), 0o644), os.Chown(canary, f.user, f.user)))
		}
		outsideStamps := func() (stamps [3]stamp) {
			for i, name := range []string{".", "file", secret} {
				var stat unix.Stat_t
				f.must(unix.Lstat(f.path("../outside/"+name), &stat))
				stamps[i] = stampOf(&stat)
			}
			return stamps
		}
		untouched := outsideStamps()
		f.shell(`mkdir a; ln -s ../outside a.link; echo x > b; ln -s ../outside/file b.link; echo x > c; mkfifo c.link`)

		var swapper sync.WaitGroup
		var done atomic.Bool
		defer swapper.Wait()
		defer done.Store(true)
		swapper.Go(func() {
			for !done.Load() {
				for _, name := range []string{"a", "b", "c"} {
					if err := unix.Renameat2(unix.AT_FDCWD, f.path(name), unix.AT_FDCWD, f.path(name+".link"), unix.RENAME_EXCHANGE); err != nil {
						t.Error(err)
						return
					}
				}
			}
		})

		// Go on until the port has met each side of the swap many times.
		ctx := t.Context()
		for served, refused := 0, 0; min(served, refused) < 300 && !t.Failed(); {
			var said strings.Builder
			note := func(results ...any) { fmt.Fprintln(&said, results...) }
			f.must(f.BeginCommand(ctx, false))
			if f.tryWrite("a/file", "x", true) == nil {
				served++
			} else {
				refused++
			}
			for _, name := range []string{"a/file", "b", "c"} {
				note(f.Read(ctx, name, &said, 100))
			}
			note(f.List(ctx, "a", sandbox.ListOptions{}))
			note(f.List(ctx, ".", sandbox.ListOptions{Recursive: true}))
			note(f.Mkdir(ctx, "a/sub/sub"), f.Symlink(ctx, "a/sub/link", "x"), f.Rename(ctx, "a/file", "a/sub/file"))
			note(f.Remove(ctx, "a/sub"), f.Remove(ctx, "a/file"))
			changes, _, err := f.EndCommand(ctx, 100)
			f.must(err)
			note(changes)
			for _, leak := range []string{secret, hexDigest(secret), f.volume} {
				if strings.Contains(said.String(), leak) {
					t.Errorf("the port revealed %s:\n%s", leak, &said)
				}
			}
			if outsideStamps() != untouched {
				t.Error("the port changed something outside")
			}
		}
	})
}
