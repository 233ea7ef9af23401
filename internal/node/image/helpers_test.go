//go:build linux

package image

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// An item is an entry of a layer.
type item struct {
	tar.Header
	content string
}

func file(name, content string) item {
	return item{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: int64(len(content))}, content}
}

func node(kind byte, name, target string) item {
	return item{Typeflag: kind, Name: name, Linkname: target, Mode: 0o755}
}

func dir(name string) item              { return node(tar.TypeDir, name, "") }
func symlink(name, target string) item  { return node(tar.TypeSymlink, name, target) }
func hardLink(name, target string) item { return node(tar.TypeLink, name, target) }

func (i item) with(change func(*tar.Header)) item {
	change(&i.Header)
	return i
}

func tarOf(items ...item) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, i := range items {
		if err := w.WriteHeader(&i.Header); err != nil {
			panic(err)
		}
		_, _ = io.WriteString(w, i.content)
	}
	_ = w.Close()
	return archive.Bytes()
}

func digestOf(data []byte) sandbox.Digest {
	return sandbox.Digest(fmt.Sprintf("sha256:%x", sha256.Sum256(data)))
}

// A draft is an image that a test may spoil before it is sealed.
type draft struct {
	config config
	blobs  [][]byte
}

// imageOf drafts an image of plain layers.
func imageOf(layers ...[]byte) *draft {
	d := &draft{config: config{OS: "linux", Architecture: runtime.GOARCH}, blobs: layers}
	for _, layer := range layers {
		d.config.RootFS.DiffIDs = append(d.config.RootFS.DiffIDs, digestOf(layer))
	}
	return d
}

// seal returns the image's digest, and its blobs in the order of the stream.
func (d *draft) seal() (sandbox.Digest, []item) {
	config, _ := json.Marshal(d.config)
	m := manifest{SchemaVersion: 2, Config: descriptor{digestOf(config), int64(len(config))}}
	for _, blob := range d.blobs {
		m.Layers = append(m.Layers, descriptor{digestOf(blob), int64(len(blob))})
	}
	raw, _ := json.Marshal(m)
	var stream []item
	for _, blob := range append([][]byte{raw, config}, d.blobs...) {
		stream = append(stream, file(string(digestOf(blob)), string(blob)))
	}
	return digestOf(raw), stream
}

func (d *draft) install(tb testing.TB, s *Store) (sandbox.Image, error) {
	digest, stream := d.seal()
	return s.InstallImage(tb.Context(), digest, bytes.NewReader(tarOf(stream...)))
}

func newStore(tb testing.TB) *Store {
	tb.Helper()
	s, err := Open(tb.TempDir())
	must(tb, err)
	return s
}

func acquire(tb testing.TB, s *Store, digest sandbox.Digest) *Root {
	tb.Helper()
	root, err := s.Acquire(digest)
	must(tb, err)
	tb.Cleanup(func() { must(tb, root.Close()) })
	return root
}

// unpack installs plain layers, and returns the root.
func unpack(t *testing.T, layers ...[]byte) string {
	t.Helper()
	s := newStore(t)
	image, err := imageOf(layers...).install(t, s)
	must(t, err)
	return acquire(t, s, image.Digest).Path
}

// A listing has a file's content, "/" for a directory, or "-> TARGET", by name.
type listing map[string]string

func list(tb testing.TB, root string) listing {
	tb.Helper()
	found := listing{}
	must(tb, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == root {
			return err
		}
		name := path[len(root)+1:]
		switch entry.Type() {
		case fs.ModeDir:
			found[name] = "/"
		case fs.ModeSymlink:
			target, err := os.Readlink(path)
			found[name] = "-> " + target
			return err
		case 0:
			content, err := os.ReadFile(path)
			found[name] = string(content)
			return err
		default:
			return fmt.Errorf("%s has the type %v", name, entry.Type())
		}
		return nil
	}))
	return found
}

// wantTree compares a root with want, apart from what every image gets.
func wantTree(t *testing.T, root string, want listing) {
	t.Helper()
	got := list(t, root)
	for _, f := range append(append(etcFixtures("", ""), dirFixture("etc"), dirFixture("home"), homeLink), mountPoints...) {
		if _, wanted := want[f.name]; !wanted {
			delete(got, f.name)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("tree (-want +got):\n%s", diff)
	}
}

// wantError checks that err is fit to cross the port.
func wantError(tb testing.TB, s *Store, err error, code sandbox.Code, text string) {
	tb.Helper()
	if !errors.Is(err, code) || !strings.Contains(err.Error(), text) {
		tb.Fatalf("got the error %v; want %s with %q", err, code, text)
	}
	if strings.Contains(err.Error(), "\n") || strings.Contains(err.Error(), s.dir) {
		tb.Errorf("%q is not one line without a host path", err)
	}
}

func wantEmpty(tb testing.TB, s *Store) {
	tb.Helper()
	if diff := cmp.Diff(listing{imagesDir: "/", stagingDir: "/"}, list(tb, s.dir)); diff != "" {
		tb.Errorf("the store is not empty:\n%s", diff)
	}
}

// interrupted calls do when half of stream has been read.
func interrupted(stream []byte, do func() error) io.Reader {
	half := len(stream) / 2
	return io.MultiReader(bytes.NewReader(stream[:half]), iofunc.Reader(func([]byte) (int, error) {
		if err := do(); err != nil {
			return 0, err
		}
		return 0, io.EOF
	}), bytes.NewReader(stream[half:]))
}
