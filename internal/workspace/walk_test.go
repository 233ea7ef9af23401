//go:build linux

package workspace

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func TestDeepTrees(t *testing.T) {
	onEachFileSystem(t, func(t *testing.T, f *fixture) {
		deepest := strings.Repeat("d/", maxDepth-1)
		f.wantChangesOf(func() { f.upload(deepest+"f", "x") }, false, "CREATED "+deepest+"f")
		f.wantChangesOf(func() { f.upload(deepest+"d/f", "x"); f.upload("z", "x") }, true, "CREATED z")

		// Deeper than any path can name.
		long := strings.Repeat("e/", 1500) + "e"
		f.must(f.Mkdir(t.Context(), long))
		f.must(f.Rename(t.Context(), "d", long+"/d"))
		f.must(f.Mkdir(t.Context(), "top/"+long))
		f.must(f.Rename(t.Context(), "e", "top/"+long+"/e"))
		f.must(f.Remove(t.Context(), "top"))
		f.wantListing("z", false)
	})
}

func TestWalkLimits(t *testing.T) {
	f := newFixture(t, "tmpfs")
	f.shell(`mkdir a b c; touch a/1 b/1 b/2 b/3 c/1`)
	for name, test := range map[string]struct {
		afterFirst func(*walker)
		visited    []string
	}{
		"time":   {func(k *walker) { k.deadline = time.Time{} }, []string{"a"}},
		"memory": {func(k *walker) { k.bytesLeft = 3 * entryBytes }, []string{"a", "a/1", "b", "c", "c/1"}},
	} {
		var visited []string
		var k *walker
		k = f.newWalker(true, func(name string, _ *unix.Stat_t) error {
			if visited = append(visited, name); len(visited) == 1 {
				test.afterFirst(k)
			}
			return nil
		})
		f.must(k.walk(t.Context(), ".", "."))
		if !k.incomplete || !slices.Equal(visited, test.visited) {
			t.Errorf("out of %s: incomplete %t, visited %q; want %q", name, k.incomplete, visited, test.visited)
		}
	}
}

// TestUnreadableFiles serves the workspace as the sandbox's own user, with no
// power to override a mode. What it can't see is neither created nor deleted.
func TestUnreadableFiles(t *testing.T) {
	f := newFixture(t, "ext4")
	f.shell(`mkdir d e; touch d/f e/f`)
	chmod := func(mode os.FileMode, names ...string) {
		for _, name := range names {
			f.must(unix.Fchmodat(fd(f.config.Root), name, uint32(mode), 0))
		}
	}
	// Only this thread gives up root.
	f.workers = 1
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	f.must(errors.Join(unix.Setfsgid(f.user), unix.Setfsuid(f.user)))
	defer func() { f.must(errors.Join(unix.Setfsuid(0), unix.Setfsgid(0))) }()

	f.wantChangesOf(func() { chmod(0, "d"); chmod(0o400, "e"); f.upload("z", "x"); chmod(0, "z") }, true, "CREATED z unhashed")
	f.wantUnreadable("z", sandbox.ErrConflict)
	f.wantListing("d e z", true)
	f.wantChangesOf(func() { chmod(0o700, "d", "e") }, true)
	f.wantChangesOf(func() {}, false)
}

func TestAListingsPathsAreCapped(t *testing.T) {
	f := newFixture(t, "tmpfs")
	f.must(unix.Mount("", f.volume, "", unix.MS_REMOUNT, "nr_inodes=8192"))
	deep := strings.Repeat(strings.Repeat("d", 250)+"/", 15)
	f.shell(`mkdir -p "$1"; cd -P "$1"; seq 5000 | xargs touch`, deep)
	listing, err := f.List(t.Context(), ".", sandbox.ListOptions{Recursive: true})
	size := 0
	for _, entry := range listing.Entries {
		size += len(entry.Path)
	}
	if err != nil || !listing.Truncated || size < maxTextBytes || size > maxTextBytes+sandbox.MaxPathBytes {
		t.Errorf("got %d bytes of paths, truncated %t, %v", size, listing.Truncated, err)
	}
}
