//go:build linux

package workspace

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// contents is the oracle: it reads every file, and remembers nothing.
func (f *fixture) contents() map[string]string {
	all := map[string]string{}
	f.must(fs.WalkDir(os.DirFS(f.path(".")), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var content []byte
			content, err = os.ReadFile(f.path(name))
			all[name] = string(content)
		}
		return err
	}))
	return all
}

func changesBetween(before, after map[string]string) (lines []string) {
	either := maps.Clone(before)
	maps.Copy(either, after)
	for _, name := range slices.Sorted(maps.Keys(either)) {
		old, was := before[name]
		now, is := after[name]
		switch {
		case !was:
			lines = append(lines, "CREATED "+name)
		case !is:
			lines = append(lines, "DELETED "+name)
		case old != now:
			lines = append(lines, "MODIFIED "+name)
		}
	}
	return lines
}

// meddle makes one random change, or fails to. None alters a size, and some hide their times.
func (f *fixture) meddle(random *rand.Rand) {
	name := func() (path string) {
		for range 1 + random.IntN(3) {
			path = filepath.Join(path, []string{"a", "a.b", "c"}[random.IntN(3)])
		}
		return f.path(path)
	}
	switch path := name(); random.IntN(8) {
	case 0:
		_ = os.RemoveAll(path)
	case 1:
		_ = os.Rename(path, name())
	case 2:
		_ = os.Link(path, name())
	case 3:
		_ = os.MkdirAll(path, 0o755)
	default:
		_ = os.MkdirAll(filepath.Dir(path), 0o755)
		_ = os.WriteFile(path, fmt.Append(nil, random.IntN(3)), 0o644)
		_ = os.Chown(path, f.user, f.user)
		for _, changed := range []string{path, filepath.Dir(path)} {
			_ = os.Chtimes(changed, time.Unix(1, 0), time.Unix(1, 0))
		}
	}
}

func TestNoChangeIsMissed(t *testing.T) {
	for seed, fileSystem := range []string{"tmpfs", "ext4", "coarse ext4"} {
		t.Run(fileSystem, func(t *testing.T) {
			f, random := newFixture(t, fileSystem), rand.New(rand.NewPCG(uint64(seed), 0))
			f.workers = 4
			var seen int
			for round := range 400 {
				undisturbed := random.IntN(4) > 0
				if !undisturbed {
					f.meddle(random)
				} else if random.IntN(4) == 0 {
					_ = f.tryWrite("c/a", fmt.Sprint(random.IntN(3)), false)
				}
				before := f.contents()
				f.must(f.BeginCommand(t.Context(), undisturbed))
				for range random.IntN(4) {
					f.meddle(random)
				}
				if fileSystem == "ext4" && random.IntN(2) == 0 {
					f.tick()
				}
				changes, truncated, err := f.EndCommand(t.Context(), 100)
				if want := changesBetween(before, f.contents()); err != nil || truncated || !slices.Equal(summarize(changes), want) {
					t.Fatalf("round %d gives %q, truncated %t, %v; want %q", round, summarize(changes), truncated, err, want)
				}
				seen += len(changes)
			}
			if seen < 100 {
				t.Errorf("only %d changes were made", seen)
			}
		})
	}
}

func TestALargeDirectoryIsShared(t *testing.T) {
	f := newFixture(t, "ext4")
	f.workers = 4
	f.shell(`seq 1000 2999 | xargs touch`)
	f.tick()
	f.wantChanges(`for f in 1000 1511 1512 2999; do echo x > $f; done`, "MODIFIED 1000", "MODIFIED 1511", "MODIFIED 1512", "MODIFIED 2999")
}

func TestAnUndisturbedCommandBeginsWithoutAScan(t *testing.T) {
	f := newFixture(t, "ext4")
	f.wantChanges(`touch a`, "CREATED a")
	last := f.latest
	if f.must(f.BeginCommand(t.Context(), true)); f.latest != last {
		t.Error("it scanned again")
	}
	// That command never ended, so nobody knows what it did.
	if f.must(f.BeginCommand(t.Context(), true)); f.latest == last {
		t.Error("it did not scan")
	}
}

func TestWhatAScanLeavesOutIsNeitherCreatedNorDeleted(t *testing.T) {
	f := newFixture(t, "tmpfs")
	f.shell(`mkdir a b c; touch a/1 b/1 b/2 b/3 b/4 c/1`)
	whole, err := f.snapshot(t.Context())
	f.must(err)
	f.shell(`rm a/1; touch c/2`)
	f.workers = 1
	for name, test := range map[string]struct {
		limit func(*scan)
		want  int
	}{
		"time":   {func(s *scan) { s.deadline = time.Time{} }, 0},
		"memory": {func(s *scan) { s.bytesLeft.Store(6 * entryBytes) }, 2},
	} {
		s := f.newScan(whole)
		test.limit(s)
		root, err := s.run(t.Context())
		f.must(err)
		part, all := side{folder: root}, side{folder: whole.root}
		if forth, back := compare(nil, all, part), compare(nil, part, all); !s.incomplete.Load() || len(forth) != test.want || len(back) != test.want {
			t.Errorf("out of %s: incomplete %t, with %d and %d differences, want %d", name, s.incomplete.Load(), len(forth), len(back), test.want)
		}
	}
}

func TestAnIdleWorkspaceKeepsNoFloodOfLinks(t *testing.T) {
	f := newFixture(t, "ext4")
	f.upload("file", "x")
	_, truncated := f.during(1, func() {
		for i := range keptFilesPerInode * 4096 {
			f.must(os.Link(f.path("file"), f.path(fmt.Sprint(i))))
		}
	})
	if !truncated || f.latest.root != nil || f.after != nil {
		t.Errorf("truncated is %t, or the snapshot is kept", truncated)
	}
	f.wantChanges(`rm 7`, "DELETED 7")
}
