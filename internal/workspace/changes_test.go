//go:build linux

package workspace

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func hexDigest(content string) string { return digest(sha256.Sum256([]byte(content))).String() }

func summarize(changes []sandbox.FileChange) (lines []string) {
	for _, change := range changes {
		line := fmt.Sprint(change.Change, " ", change.Path)
		if change.Unhashed {
			line += " unhashed"
		}
		lines = append(lines, line)
	}
	return lines
}

func (f *fixture) wantChangesOf(act func(), truncated bool, want ...string) {
	f.Helper()
	if changes, cut := f.during(100, act); !slices.Equal(summarize(changes), want) || cut != truncated {
		f.Errorf("got the changes %q, truncated %t; want %q, truncated %t", summarize(changes), cut, want, truncated)
	}
}

func (f *fixture) wantChanges(script string, want ...string) {
	f.Helper()
	f.wantChangesOf(func() { f.shell(script) }, false, want...)
}

func TestChangeEntries(t *testing.T) {
	f := newFixture(t, "ext4")
	f.upload("old", "x")
	got, _ := f.during(100, func() {
		f.shell(`ln -s gone l; mkfifo p; echo x > f; mkdir d; rm old`)
		f.must(unix.Mknod(f.path("s"), unix.S_IFSOCK, 0))
	})
	want := []sandbox.FileChange{
		{Path: "f", Change: sandbox.Created, Kind: sandbox.KindFile, SizeBytes: 2, SHA256: hexDigest("x\n")},
		{Path: "l", Change: sandbox.Created, Kind: sandbox.KindSymlink, SizeBytes: 4},
		{Path: "old", Change: sandbox.Deleted, Kind: sandbox.KindFile},
		{Path: "p", Change: sandbox.Created, Kind: sandbox.KindFIFO},
		{Path: "s", Change: sandbox.Created, Kind: sandbox.KindSocket},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	f.wantListing("d f l p s", false)
}

func TestModifiedMeansContent(t *testing.T) {
	onEachFileSystem(t, func(_ *testing.T, f *fixture) {
		f.wantChanges(`mkdir a; echo 1 > a/f; echo 1 > a.txt; ln -s x link`, "CREATED a.txt", "CREATED a/f", "CREATED link")
		f.wantChanges(`touch a/f; chmod +x a/f; echo 1 > a/f; cp a.txt t; mv t a.txt; ln -sf x link`)
		f.wantChanges(`touch -r a/f t; echo 2 > a/f; touch -r t a/f; rm t`, "MODIFIED a/f")
		f.wantChanges(`ln -sf y link`, "MODIFIED link")
		f.wantChanges(`rm link; printf y > link`, "MODIFIED link")
		f.wantChanges(`mv a b`, "DELETED a/f", "CREATED b/f")
		f.wantChanges(`rm link; mkdir link; ln b/f link/f`, "DELETED link", "CREATED link/f")
		f.wantChanges(`echo 3 > b/f`, "MODIFIED b/f", "MODIFIED link/f")
	})
}

func TestWritesBetweenCommandsAreNotReported(t *testing.T) {
	onEachFileSystem(t, func(t *testing.T, f *fixture) {
		f.wantChanges(`echo 1 > replaced; echo 1 > removed`, "CREATED removed", "CREATED replaced")
		f.upload("replaced", "2")
		f.upload("new", "2")
		f.must(f.Remove(t.Context(), "removed"))
		f.shell(`echo x > background`)
		f.wantChanges(`touch new`)
	})
}

func TestMappedWrites(t *testing.T) {
	onEachFileSystem(t, func(_ *testing.T, f *fixture) {
		f.upload("file", "a")
		mapping := f.mapFile("file", 1)
		for range 3 {
			f.wantChangesOf(func() { mapping[0]++; f.tick() }, false, "MODIFIED file")
		}
		f.wantChanges(`true`)
	})
}

func TestSettledFilesAreNotHashedAgain(t *testing.T) {
	f := newFixture(t, "ext4")
	f.upload("a/file", "x")
	f.tick()
	f.must(f.BeginCommand(t.Context(), false))
	// With no budget, any hashing would show as a lost digest.
	f.config.HashBudget = 0
	f.wantChanges(`true`)
	f.wantChanges(`mv a b`, "DELETED a/file", "CREATED b/file")
	if f.latest.unhashed {
		t.Error("the digest of a settled file was lost")
	}
}

func TestChangesWithinOneTickOfTheClock(t *testing.T) {
	f := newFixture(t, "coarse ext4")
	f.upload("file", "0")
	for i := 1; i < 5; i++ {
		f.wantChanges(fmt.Sprintf("printf %d 1<> file", i), "MODIFIED file")
		f.wantChanges(fmt.Sprint("touch ", i), fmt.Sprint("CREATED ", i))
	}
}

func TestHashBudget(t *testing.T) {
	onEachFileSystem(t, func(_ *testing.T, f *fixture) {
		f.reopen(func(c *Config) { c.HashBudget = 1000 })
		f.wantChanges(`truncate -s 1T a; truncate -s 1000 b; truncate -s 600 c; ln c d; truncate -s 400 e`,
			"CREATED a unhashed", "CREATED b unhashed", "CREATED c", "CREATED d", "CREATED e")
		f.tick()
		f.wantChanges(`true`)
		f.wantChanges(`printf x 1<> a`, "MODIFIED a unhashed")
	})
}

func TestNoiseIsCutFirst(t *testing.T) {
	f := newFixture(t, "tmpfs")
	all := []string{".git/x", ".local/x", ".venv/x", "a/__pycache__/x", "b/.git", "my.git/x", "node_modules/a/x", "z"}
	for limit, want := range map[int][]string{
		2: {"b/.git", "my.git/x"},
		4: {".git/x", "b/.git", "my.git/x", "z"},
		8: all,
	} {
		changes, truncated := f.during(limit, func() {
			for _, name := range all {
				f.upload(name, fmt.Sprint(limit))
			}
		})
		if !slices.EqualFunc(changes, want, func(c sandbox.FileChange, path string) bool { return c.Path == path }) || truncated != (limit < len(all)) {
			t.Errorf("limit %d: got %q, truncated %t; want %q", limit, summarize(changes), truncated, want)
		}
	}
}

func TestModeZero(t *testing.T) {
	onEachFileSystem(t, func(t *testing.T, f *fixture) {
		f.wantChanges(`mkdir d; echo x > d/f; chmod 0 d/f d .`, "CREATED d/f")
		f.wantContent("d/f", "x\n")
		f.upload("d/g", "x")
		f.wantListing("d d/f d/g", false)
		f.must(f.Remove(t.Context(), "d"))
		f.wantListing("", false)
	})
}

func TestEndCommandNeedsBeginCommand(t *testing.T) {
	f := newFixture(t, "tmpfs")
	f.upload("file", "x")
	f.must(f.BeginCommand(t.Context(), false))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := f.BeginCommand(cancelled, false); !errors.Is(err, context.Canceled) {
		t.Errorf("got the error %v, want the context's", err)
	}
	_, _, err := f.EndCommand(t.Context(), 1)
	f.wantError(err, sandbox.ErrRejected)
}

// BenchmarkCommand measures a command that rewrites one file among many.
func BenchmarkCommand(b *testing.B) {
	for _, fileSystem := range []string{"tmpfs", "ext4"} {
		for _, files := range []int{10, 3000} {
			b.Run(fmt.Sprint(fileSystem, "/", files), func(b *testing.B) {
				f := newFixture(b, fileSystem)
				for i := range files {
					f.upload(fmt.Sprint(i/100, "/", i), strings.Repeat("x", 1000))
				}
				for i := 0; b.Loop(); i++ {
					f.during(1, func() { f.must(os.WriteFile(f.path("0/0"), fmt.Append(nil, i), 0)) })
				}
			})
		}
	}
}
