//go:build linux

package images_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"go.uber.org/goleak"

	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/control/secret"
	nodeimage "github.com/glovebox-sh/glovebox/internal/node/image"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/registry"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// A world is a catalog and a real node's store, so that the node is the judge of
// what the catalog sends.
type world struct {
	*images.Catalog
	t            *testing.T
	dir, nodeDir string
	node         *nodeimage.Store
}

func newWorld(t *testing.T) *world {
	return newWorldIn(t, t.TempDir())
}

func newWorldIn(t *testing.T, dir string) *world {
	t.Helper()
	w := &world{t: t, dir: dir, nodeDir: t.TempDir()}
	var err error
	w.Catalog, err = images.Open(dir)
	must(t, err)
	w.node, err = nodeimage.Open(w.nodeDir)
	must(t, err)
	return w
}

func (w *world) pull(ref string) (images.Entry, error) {
	return w.Pull(w.t.Context(), w.node, ref, nil, secret.Unavailable, nil)
}

func (w *world) importFrom(path, name string) (images.Entry, error) {
	return w.Import(w.t.Context(), w.node, path, name, nil)
}

// add imports an image whose /etc/id holds id.
func (w *world) add(name, id string) images.Entry {
	w.t.Helper()
	entry, err := w.importFrom(writeFile(w.t, "root.tar", rootOf(w.t, id)), name)
	must(w.t, err)
	return entry
}

func (w *world) remove(ref string) error {
	return w.Remove(w.t.Context(), w.node, ref)
}

func rootOf(t *testing.T, id string) []byte {
	return registry.Tar(t, map[string]string{"etc/id": id})
}

func layerOf(t *testing.T, id string) v1.Layer {
	return registry.Layer(t, map[string]string{"etc/id": id})
}

func imageOf(t *testing.T, id string) v1.Image {
	return registry.Image(t, nil, layerOf(t, id))
}

func digestOf(t *testing.T, content interface{ Digest() (v1.Hash, error) }) v1.Hash {
	t.Helper()
	digest, err := content.Digest()
	must(t, err)
	return digest
}

func writeFile(t *testing.T, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, content, 0o600))
	return path
}

// wantID checks that ref means an image on the node whose /etc/id holds id.
func (w *world) wantID(ref, id string) {
	w.t.Helper()
	entry, err := w.Resolve(ref)
	must(w.t, err)
	root, err := w.node.Acquire(entry.Digest)
	must(w.t, err)
	defer root.Close()
	if got, err := os.ReadFile(filepath.Join(root.Path, "etc/id")); err != nil || string(got) != id {
		w.t.Errorf("%s has the id %.40q (%v), want %.40q", ref, got, err, id)
	}
}

func (w *world) wantNames(want ...string) {
	w.t.Helper()
	entries, err := w.List()
	must(w.t, err)
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Name)
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("names = %q, want %q", got, want)
	}
}

// wantEmpty checks that neither the catalog nor the node holds any of an image.
func (w *world) wantEmpty() {
	w.t.Helper()
	w.wantNames()
	allowed := []string{"images", "staging", nodeimage.LayoutVersion, "index.json", "catalog.lock", "staging.lock"}
	for _, dir := range []string{w.dir, w.nodeDir} {
		must(w.t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && path != dir && !slices.Contains(allowed, entry.Name()) {
				w.t.Errorf("%s was left behind", path)
			}
			return err
		}))
	}
}

// wantError checks that err is one line, which names a cause and then a fix.
func wantError(t *testing.T, err error, code sandbox.Code, text string) {
	t.Helper()
	if !errors.Is(err, code) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %q; want %s with %q", err, code, text)
	}
	if strings.ContainsFunc(err.Error(), unicode.IsControl) || !strings.Contains(err.Error(), "; ") {
		t.Errorf("%q is not one line with a fix", err)
	}
	t.Log(err)
}
