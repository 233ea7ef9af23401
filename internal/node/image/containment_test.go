//go:build linux

package image

import (
	"archive/tar"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/registry"
)

// toOutside leads from a staged root to an arena's outside directory.
const toOutside = "../../../../outside"

// An arena is a store beside a directory that no image may read or change.
type arena struct {
	*Store
	outside string
}

func newArena(tb testing.TB) arena {
	s := newStore(tb)
	s.limits = limits{entries: 200, bytes: 1 << 20}
	outside := filepath.Join(filepath.Dir(s.dir), "outside")
	must(tb, os.Mkdir(outside, 0o700))
	for _, name := range []string{"a", "passwd"} {
		must(tb, os.WriteFile(filepath.Join(outside, name), []byte("canary:x:7:7::/:\n"), 0o600))
	}
	return arena{s, outside}
}

// snapshot has the change times, which any write, link, chmod or chown moves.
func (a arena) snapshot(tb testing.TB) map[string]unix.Stat_t {
	stats := map[string]unix.Stat_t{}
	for _, name := range []string{"..", ".", "a", "passwd"} {
		var stat unix.Stat_t
		must(tb, unix.Lstat(filepath.Join(a.outside, name), &stat))
		stat.Atim = unix.Timespec{}
		stats[name] = stat
	}
	return stats
}

// try installs layers, and checks what must hold of any input: the outside is
// untouched, and the image is either rejected without a trace or fit to boot. It
// returns the image's files, or nil.
func (a arena) try(tb testing.TB, layers ...[]byte) listing {
	tb.Helper()
	before := a.snapshot(tb)
	image, err := imageOf(layers...).install(tb, a.Store)
	var files listing
	if err == nil {
		files = a.inspect(tb, image.Digest)
		must(tb, a.RemoveImage(tb.Context(), image.Digest))
	} else {
		wantError(tb, a.Store, err, sandbox.ErrRejected, "")
	}
	if diff := cmp.Diff(before, a.snapshot(tb)); diff != "" {
		tb.Fatalf("the outside changed:\n%s", diff)
	}
	wantEmpty(tb, a.Store)
	return files
}

func (a arena) inspect(tb testing.TB, digest sandbox.Digest) listing {
	tb.Helper()
	root, err := a.Acquire(digest)
	must(tb, err)
	defer root.Close()
	files := list(tb, root.Path)
	for name, content := range files {
		info, err := os.Lstat(filepath.Join(root.Path, name))
		must(tb, err)
		if strings.Contains(content, "canary:x:7") || info.Mode()&(os.ModeSetuid|os.ModeSetgid) != 0 {
			tb.Fatalf("%s is %v and holds %q", name, info.Mode(), content)
		}
	}
	wantPrepared(tb, root.Path)
	return files
}

func TestLinksStayInsideTheRoot(t *testing.T) {
	for name, target := range map[string]func(arena) string{
		"absolute": func(a arena) string { return a.outside },
		"relative": func(arena) string { return toOutside },
		"chained":  func(arena) string { return "up/up/up/up/outside" },
	} {
		t.Run(name, func(t *testing.T) {
			a := newArena(t)
			out := target(a)
			links := tarOf(symlink("up", ".."), symlink("out", out), symlink("leaf", out+"/a"))
			for _, layer := range [][]item{
				{file("out/a", "mine"), file("out/new", "mine"), dir("out/sub")},
				{file("leaf", "mine")},
				{dir("out").with(func(h *tar.Header) { h.Mode, h.Uid = 0o777, 12 })},
				{hardLink("twin", "leaf")},
				{file("out/.wh.a", ""), file("out/"+opaqueMarker, ""), file(".wh.out", "")},
				{symlink("etc", out)},
				{symlink("etc/passwd", out+"/passwd"), symlink("etc/hosts", out+"/a")},
				{symlink("tmp", out), symlink("workspace", out)},
			} {
				if a.try(t, links, tarOf(layer...)) == nil {
					t.Errorf("%s was rejected, though it has a meaning inside the root", layer[0].Name)
				}
			}
			for _, stolen := range []string{"out/a", a.outside + "/a", toOutside + "/a"} {
				if a.try(t, links, tarOf(hardLink("twin", stolen))) != nil {
					t.Errorf("a hard link to %s was accepted", stolen)
				}
			}
		})
	}
}

func TestRandomLayersStayInsideTheRoot(t *testing.T) {
	a := newArena(t)
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	name := func() string {
		return pick("", "", "", "a/", "b/", "etc/", "a/b/") + pick("a", "b", "etc", "tmp", "passwd", "hosts", ".wh.a", opaqueMarker)
	}
	layer := func() []byte {
		items := make([]item, 1+random.IntN(5))
		for i := range items {
			target := pick(name(), "./"+name(), name()+"/..", "..", a.outside, toOutside, toOutside+"/a")
			items[i] = []item{
				file(name(), "1"), dir(name()), dir(name()), symlink(name(), target), symlink(name(), target), hardLink(name(), target),
			}[random.IntN(6)]
			items[i].Mode = 0o6777
		}
		return tarOf(items...)
	}
	const rounds = 300
	accepted := 0
	for range rounds {
		if a.try(t, layer(), layer()) != nil {
			accepted++
		}
	}
	if accepted < rounds/10 || accepted > rounds*9/10 {
		t.Errorf("%d of %d images were accepted, which says little about the others", accepted, rounds)
	}
}

func FuzzUnpack(f *testing.F) {
	f.Add(tarOf(symlink("out", toOutside), file("d/a", "1")), tarOf(file("out/a", "2"), file("d/"+opaqueMarker, "")))
	f.Add(tarOf(file("a", "1"), hardLink("b", "a"), symlink("etc", toOutside)), tarOf(file(".wh.a", ""), node(tar.TypeChar, "b", "")))
	f.Add(sparseLayer("9"), registry.Gzip(tarOf(dir("d"))))
	f.Add(registry.Zstd(tarOf(dir("d"))), []byte{})
	f.Fuzz(func(t *testing.T, lower, upper []byte) {
		newArena(t).try(t, lower, upper)
	})
}
