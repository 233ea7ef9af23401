//go:build linux

package image

import (
	"archive/tar"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/registry"
)

func TestLayers(t *testing.T) {
	for name, test := range map[string]struct {
		lower, upper []item
		want         listing
	}{
		"parents are implied": {
			lower: []item{file("./a/b/c", "1"), file("/d", "2")},
			want:  listing{"a": "/", "a/b": "/", "a/b/c": "1", "d": "2"},
		},
		"directories merge": {
			[]item{file("a/old", "1"), file("a/both", "1")},
			[]item{dir("a/"), file("a/both", "2")},
			listing{"a": "/", "a/old": "1", "a/both": "2"},
		},
		"any kind replaces any other": {
			[]item{file("a/x", "1"), file("b", "1"), file("c/x", "1"), symlink("d", "c")},
			[]item{file("a", "2"), dir("b"), symlink("c", "a"), dir("d")},
			listing{"a": "2", "b": "/", "c": "-> a", "d": "/"},
		},
		"a link to a directory is followed": {
			[]item{dir("usr/lib"), symlink("lib", "usr/lib"), symlink("usr/abs", "/usr/lib")},
			[]item{file("lib/a", "1"), file("usr/abs/b", "2")},
			listing{"usr": "/", "usr/lib": "/", "lib": "-> usr/lib", "usr/abs": "-> /usr/lib", "usr/lib/a": "1", "usr/lib/b": "2"},
		},
		"replacing a hard link leaves its twin": {
			[]item{file("a", "1"), hardLink("b", "a")},
			[]item{file("a", "2"), hardLink("c", "/b")},
			listing{"a": "2", "b": "1", "c": "1"},
		},
		"GNU tar links a file that is named twice to itself": {
			lower: []item{file("a", "1"), hardLink("./a", "a")},
			want:  listing{"a": "1"},
		},
		"devices and FIFOs are left out": {
			[]item{file("char", "1")},
			[]item{node(tar.TypeChar, "char", ""), node(tar.TypeBlock, "block", ""), node(tar.TypeFifo, "fifo", "")},
			listing{},
		},
		"whiteouts": {
			[]item{file("a", "1"), file("b/c/d", "1"), file("kept", "1"), symlink("link", "kept")},
			[]item{file(".wh.a", ""), file(".wh.b", ""), file(".wh.link", ""), file(".wh.absent", ""), file("absent/.wh.a", "")},
			listing{"kept": "1"},
		},
		"a whiteout spares its own layer": {
			[]item{file("a", "1"), file("d/old", "1")},
			[]item{file("a", "2"), file("d/new", "2"), file(".wh.a", ""), file(".wh.d", "")},
			listing{"a": "2", "d": "/", "d/new": "2"},
		},
		"a whiteout in the lowest layer": {
			lower: []item{file("a", "1"), file(".wh.a", ""), file(opaqueMarker, "")},
			want:  listing{"a": "1"},
		},
		"an opaque marker before its siblings": {
			[]item{file("d/old", "1"), file("other", "1")},
			[]item{file("d/"+opaqueMarker, ""), file("d/new", "2")},
			listing{"d": "/", "d/new": "2", "other": "1"},
		},
		"an opaque marker after its siblings": {
			[]item{file("d/old", "1"), file("d/sub/old", "1")},
			[]item{file("d/sub/new", "2"), file("d/"+opaqueMarker, "")},
			listing{"d": "/", "d/sub": "/", "d/sub/new": "2"},
		},
		"an opaque root": {
			[]item{file("old/x", "1")},
			[]item{file("new", "2"), file(opaqueMarker, "")},
			listing{"new": "2"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			wantTree(t, unpack(t, tarOf(test.lower...), tarOf(test.upper...)), test.want)
		})
	}
}

func TestMetadata(t *testing.T) {
	defer unix.Umask(unix.Umask(0o077))
	modified := time.Unix(1_700_000_000, 0)
	describe := func(mode int64) func(*tar.Header) {
		return func(h *tar.Header) {
			h.Mode, h.Uid, h.Gid, h.ModTime = mode, 12, 34, modified
			h.PAXRecords = map[string]string{"SCHILY.xattr.user.note": "1", "SCHILY.xattr.security.capability": "1"}
		}
	}
	root := unpack(t, tarOf(
		dir("d").with(describe(0o3555)),
		file("d/setuid", "1").with(describe(0o6751)),
		symlink("d/link", "setuid").with(describe(0o777)),
		file("implied/x", ""),
	))
	// In a user namespace of one id, every file stays ours.
	uid, gid := uint32(12), uint32(34)
	if os.Chown(t.TempDir(), 12, 34) != nil {
		uid, gid = uint32(os.Getuid()), uint32(os.Getgid())
	}
	for name, mode := range map[string]fs.FileMode{
		"d": fs.ModeDir | fs.ModeSticky | 0o755, "d/setuid": 0o751, "d/link": fs.ModeSymlink | 0o777,
	} {
		info, err := os.Lstat(filepath.Join(root, name))
		must(t, err)
		stat := info.Sys().(*syscall.Stat_t)
		if info.Mode() != mode || stat.Uid != uid || stat.Gid != gid || !info.ModTime().Equal(modified) {
			t.Errorf("%s is %v %d:%d %v; want %v %d:%d %v", name, info.Mode(), stat.Uid, stat.Gid, info.ModTime(), mode, uid, gid, modified)
		}
		for _, attribute := range []string{"user.note", "security.capability"} {
			if _, err := unix.Lgetxattr(filepath.Join(root, name), attribute, nil); err == nil {
				t.Errorf("%s has the attribute %s", name, attribute)
			}
		}
	}
	wantMode(t, root, "implied", fs.ModeDir|0o755)
}

func wantMode(tb testing.TB, root, name string, want fs.FileMode) {
	tb.Helper()
	info, err := os.Lstat(filepath.Join(root, name))
	must(tb, err)
	if info.Mode() != want {
		tb.Errorf("%s has the mode %v, want %v", name, info.Mode(), want)
	}
}

func TestImpossibleEntriesAreRejected(t *testing.T) {
	for name, test := range map[string]struct {
		layer []item
		want  string
	}{
		"a name above the root":      {[]item{file("../x", "")}, "outside its root"},
		"a name that climbs out":     {[]item{file("/a/../../x", "")}, "outside its root"},
		"a hard link above the root": {[]item{hardLink("x", "../image.json")}, "outside its root"},
		"a hard link to nothing":     {[]item{hardLink("x", "absent")}, "can't be unpacked"},
		"a hard link to a directory": {[]item{dir("d"), hardLink("x", "d")}, "can't be unpacked"},
		"a loop of links":            {[]item{symlink("a", "b"), symlink("b", "a"), file("a/x", "")}, "too many levels"},
		"a file under a file":        {[]item{file("a", ""), file("a/x", "")}, "not a directory"},
		"a link for a root":          {[]item{symlink(".", "/")}, "can't be unpacked"},
		"a link to no name":          {[]item{symlink("a", "")}, "can't be unpacked"},
		"a whiteout of the parent":   {[]item{file(".wh...", "")}, "can't be unpacked"},
		"a long name":                {[]item{file(strings.Repeat("n", 256), "")}, "too long"},
		"a deep name":                {[]item{file(strings.Repeat("d/", 3000)+"x", "")}, "too long"},
		"an unknown type":            {[]item{node('Z', "a\nb", "")}, "unknown type"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t)
			_, err := imageOf(tarOf(test.layer...)).install(t, s)
			wantError(t, s, err, sandbox.ErrRejected, test.want)
			wantEmpty(t, s)
		})
	}
}

func TestLimits(t *testing.T) {
	zeros := string(make([]byte, 600<<10))
	padded := append(tarOf(), make([]byte, 2<<20)...)
	for name, test := range map[string]struct {
		layers [][]byte
		want   string
	}{
		"one large file":          {[][]byte{tarOf(file("a", zeros+zeros))}, "more than 1MiB"},
		"layers that add up":      {[][]byte{tarOf(file("a", zeros)), tarOf(file("a", zeros))}, "more than 1MiB"},
		"padding after the end":   {[][]byte{padded}, "more than 1MiB"},
		"a sparse file":           {[][]byte{sparseLayer("1099511627776")}, "more than 1MiB"},
		"many files":              {[][]byte{tarOf(file("a", ""), dir("b"), symlink("c", "a"), hardLink("d", "a"))}, "more than 3 files"},
		"many implied parents":    {[][]byte{tarOf(file("a/b/c/d", ""))}, "more than 3 files"},
		"many entries of no file": {[][]byte{tarOf(globalHeader, globalHeader, globalHeader, globalHeader)}, "more than 3 files"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t)
			s.limits = limits{entries: 3, bytes: 1 << 20}
			image := imageOf(test.layers...)
			for i, layer := range image.blobs {
				image.blobs[i] = registry.Gzip(layer)
			}
			_, err := image.install(t, s)
			wantError(t, s, err, sandbox.ErrRejected, test.want)
			wantEmpty(t, s)
		})
	}
}

var globalHeader = item{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "1"}}

// sparseLayer holds one file that is all hole. The tar writer drops the records
// that say so, unless they are in disguise.
func sparseLayer(size string) []byte {
	layer := tarOf(file("hole", "").with(func(h *tar.Header) {
		h.PAXRecords = map[string]string{"XXX.sparse.size": size, "XXX.sparse.numblocks": "1", "XXX.sparse.map": "0,0"}
	}))
	return []byte(strings.ReplaceAll(string(layer), "XXX.", "GNU."))
}

func TestSparseFileAndGlobalHeader(t *testing.T) {
	wantTree(t, unpack(t, sparseLayer("3"), tarOf(globalHeader)), listing{"hole": "\x00\x00\x00"})
}
