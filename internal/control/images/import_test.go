//go:build linux

package images_test

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/registry"
)

// layoutOf writes an OCI layout, called "folder", of images by their names.
func layoutOf(t *testing.T, named map[string]v1.Image) string {
	t.Helper()
	dir, err := layout.Write(filepath.Join(t.TempDir(), "folder"), empty.Index)
	must(t, err)
	for name, image := range named {
		must(t, dir.AppendImage(image, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": name})))
	}
	return string(dir)
}

func tarOfDir(t *testing.T, dir string) []byte {
	t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	must(t, errors.Join(w.AddFS(os.DirFS(dir)), w.Close()))
	return archive.Bytes()
}

// savedOf returns a `docker save` archive of images by their names.
func savedOf(t *testing.T, named map[string]v1.Image) []byte {
	t.Helper()
	tagged := map[name.Reference]v1.Image{}
	for text, image := range named {
		tag, err := name.NewTag(text)
		must(t, err)
		tagged[tag] = image
	}
	var archive bytes.Buffer
	must(t, tarball.MultiRefWrite(tagged, &archive))
	return archive.Bytes()
}

// oldSavedOf returns the archive of an older Docker: its layers are plain, and
// the second, which repeats the first, is a link to target.
func oldSavedOf(t *testing.T, target string) []byte {
	layer := rootOf(t, "1")
	rest := registry.Tar(t, map[string]string{
		"aa/layer.tar":  string(layer),
		"manifest.json": `[{"Config":"c.json","RepoTags":null,"Layers":["aa/layer.tar","bb/layer.tar"]}]`,
		"c.json": fmt.Sprintf(`{"os":"linux","architecture":%q,"rootfs":{"diff_ids":["sha256:%x","sha256:%[2]x"]}}`,
			runtime.GOARCH, sha256.Sum256(layer)),
	})
	var link bytes.Buffer
	must(t, tar.NewWriter(&link).WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "./bb/layer.tar", Linkname: target}))
	return append(link.Bytes(), rest...)
}

func TestImportDetectsTheFormat(t *testing.T) {
	one := map[string]v1.Image{"team/tools:1": imageOf(t, "1")}
	for format, test := range map[string]struct {
		archive []byte
		name    string
	}{
		"root file system": {rootOf(t, "1"), "file"},
		"root file system with a manifest.json": {
			registry.Tar(t, map[string]string{"./manifest.json": "{}", "etc/id": "1"}), "file",
		},
		"layout":             {tarOfDir(t, layoutOf(t, one)), "team/tools:1"},
		"layout with a tag":  {tarOfDir(t, layoutOf(t, map[string]v1.Image{"v2": imageOf(t, "1")})), "file:v2"},
		"layout, unnamed":    {tarOfDir(t, layoutOf(t, map[string]v1.Image{"": imageOf(t, "1")})), "file"},
		"docker save":        {savedOf(t, one), "team/tools:1"},
		"an old docker save": {oldSavedOf(t, "../aa/layer.tar"), "file"},
	} {
		for file, pack := range map[string]func([]byte) []byte{"file.tar": bytes.Clone, "File.tgz": registry.Gzip, "file.tar.zst": registry.Zstd} {
			t.Run(format+"/"+file, func(t *testing.T) {
				w, path := newWorld(t), writeFile(t, file, pack(test.archive))
				progress := &stages{t: t}
				_, err := w.Import(t.Context(), w.node, path, "", progress.record)
				must(t, err)
				progress.want(progress.names...)
				_, err = w.importFrom(path, "alias")
				must(t, err)
				w.wantNames("alias", test.name)
				w.wantID(test.name, "1")
				must(t, errors.Join(w.remove("alias"), w.remove(test.name)))
				w.wantEmpty()
			})
		}
	}
}

func TestImportOfALayoutKeepsItsDigest(t *testing.T) {
	w, dir := newWorld(t), layoutOf(t, nil)
	must(t, layout.Path(dir).AppendIndex(indexOf(t, "other", runtime.GOARCH)))
	// Docker saves the whole index, but only one platform's blobs.
	must(t, layout.Path(dir).RemoveBlob(digestOf(t, layerOf(t, "other"))))
	entry, err := w.importFrom(dir+"/.", "")
	must(t, err)
	if want := digestOf(t, imageOf(t, runtime.GOARCH)).String(); string(entry.Digest) != want {
		t.Errorf("digest = %s, want %s", entry.Digest, want)
	}
	w.wantID("folder", runtime.GOARCH)
}

func TestNameChoosesAmongSeveralImages(t *testing.T) {
	two := map[string]v1.Image{"tools:1": imageOf(t, "1"), "tools:2": imageOf(t, "2")}
	for _, path := range []string{layoutOf(t, two), writeFile(t, "saved.tar", savedOf(t, two))} {
		w := newWorld(t)
		for _, name := range []string{"", "neither"} {
			_, err := w.importFrom(path, name)
			wantError(t, err, sandbox.ErrRejected, "choose one with --name")
		}
		for _, id := range []string{"1", "2"} {
			_, err := w.importFrom(path, "tools:"+id)
			must(t, err)
			w.wantID("tools:"+id, id)
		}
	}
}

func TestImportOfBadInput(t *testing.T) {
	file := func(content []byte) string { return writeFile(t, "file.tar", content) }
	root, one := rootOf(t, "1"), map[string]v1.Image{"tools": imageOf(t, "1")}
	foreign := map[string]v1.Image{"tools": registry.ImageFor(t, "other", nil, layerOf(t, "1"))}
	spoiled := func(spoil func(layer string) error) string {
		dir := layoutOf(t, one)
		layer := filepath.Join(dir, "blobs/sha256", digestOf(t, layerOf(t, "1")).Hex)
		must(t, os.Remove(layer))
		must(t, spoil(layer))
		return dir
	}
	pipe := filepath.Join(t.TempDir(), "pipe")
	must(t, unix.Mkfifo(pipe, 0o600))
	huge := file(nil)
	must(t, os.Truncate(huge, 65<<30))
	badChecksum := registry.Gzip(root)
	badChecksum[len(badChecksum)-6]++
	crowd := map[string]string{}
	for i := range 10_001 {
		crowd[fmt.Sprint("blobs/sha256/", i)] = ""
	}

	for name, test := range map[string]struct {
		path string
		code sandbox.Code
		want string
	}{
		"no file":              {pipe + ".absent", sandbox.ErrNotFound, "check the path"},
		"a pipe":               {pipe, sandbox.ErrRejected, "save the image to a file"},
		"a plain directory":    {t.TempDir(), sandbox.ErrRejected, "not an OCI layout"},
		"an empty file":        {file(nil), sandbox.ErrRejected, "is empty"},
		"a huge file":          {huge, sandbox.ErrTooLarge, "over 64GiB"},
		"text":                 {file([]byte("FROM scratch\n")), sandbox.ErrRejected, "not a tar archive"},
		"an empty archive":     {file(registry.Tar(t, nil)), sandbox.ErrRejected, "not a tar archive"},
		"xz":                   {file([]byte("\xfd7zXZ\x00…")), sandbox.ErrRejected, "xz or bzip2"},
		"a nameless file":      {writeFile(t, "my root.tar", root), sandbox.ErrRejected, "--name"},
		"a file called host":   {writeFile(t, "host.tar", root), sandbox.ErrRejected, "--name"},
		"cut between entries":  {file(root[:1024]), sandbox.ErrRejected, "cut short"},
		"cut gzip":             {file(registry.Gzip(root)[:20]), sandbox.ErrRejected, "cut short"},
		"a bad checksum":       {file(badChecksum), sandbox.ErrRejected, "checksum"},
		"a foreign layout":     {layoutOf(t, foreign), sandbox.ErrRejected, `is for "linux/other"`},
		"a foreign save":       {file(savedOf(t, foreign)), sandbox.ErrRejected, `is for "linux/other"`},
		"an empty layout":      {layoutOf(t, nil), sandbox.ErrRejected, "lists no image"},
		"a missing blob":       {spoiled(func(string) error { return nil }), sandbox.ErrRejected, "lacks the file"},
		"a pipe for a blob":    {spoiled(func(layer string) error { return unix.Mkfifo(layer, 0o600) }), sandbox.ErrRejected, "lacks the file"},
		"a forged blob":        {spoiled(func(layer string) error { return os.WriteFile(layer, root[:9], 0o600) }), sandbox.ErrRejected, "its digest"},
		"a layout in a folder": {file(tarOfDir(t, filepath.Dir(layoutOf(t, one)))), sandbox.ErrRejected, "at its top"},
		"a link out":           {file(oldSavedOf(t, file(root))), sandbox.ErrRejected, "lacks the file"},
		"a loop of links":      {file(oldSavedOf(t, "layer.tar")), sandbox.ErrRejected, "lacks the file"},
		"too many members":     {file(registry.Tar(t, crowd)), sandbox.ErrTooLarge, "10000 members"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			_, err := w.importFrom(test.path, "")
			wantError(t, err, test.code, test.want)
			w.wantEmpty()
		})
	}
}

func TestReservedNames(t *testing.T) {
	w, path := newWorld(t), writeFile(t, "root.tar", rootOf(t, "1"))
	for _, name := range []string{"host", "sha256:ab", "0123abcd"} {
		_, err := w.importFrom(path, name)
		wantError(t, err, sandbox.ErrRejected, "reserved")
	}
	w.wantEmpty()
}

func TestNoCutArchiveIsImported(t *testing.T) {
	w, one := newWorld(t), map[string]v1.Image{"tools": imageOf(t, "1")}
	random := rand.New(rand.NewPCG(1, 2))
	for _, archive := range [][]byte{rootOf(t, "1"), savedOf(t, one), tarOfDir(t, layoutOf(t, one))} {
		for _, whole := range [][]byte{archive, registry.Gzip(archive), registry.Zstd(archive)} {
			for range 10 {
				// Disks and downloads tend to stop at the end of a block.
				length := random.IntN(len(whole))
				for _, cut := range [][]byte{whole[:length], whole[:length&^511], whole[:len(whole)-1]} {
					_, err := w.importFrom(writeFile(t, "cut.tar", cut), "")
					wantError(t, err, sandbox.ErrRejected, "")
				}
			}
		}
	}
	w.wantEmpty()
}

func TestCancelledImportLeavesNothing(t *testing.T) {
	w := newWorld(t)
	path := writeFile(t, "saved.tgz", registry.Gzip(savedOf(t, map[string]v1.Image{"tools": imageOf(t, "1")})))
	for _, stage := range []string{images.StageDecompressing, images.StageCopying, images.StageUnpacking} {
		ctx, cancel := context.WithCancel(t.Context())
		_, err := w.Import(ctx, w.node, path, "", func(now string, _, _ int64) {
			if now == stage {
				cancel()
			}
		})
		cancel()
		if !errors.Is(err, context.Canceled) {
			t.Errorf("while %s: got %v, want a cancellation", stage, err)
		}
		w.wantEmpty()
	}
}

func TestMemoryIsFlat(t *testing.T) {
	const size = 32 << 20
	root := writeFile(t, "root.tar", rootOf(t, strings.Repeat("x", size)))
	image := registry.Image(t, nil, registry.TarballLayer(t, root))
	saved := writeFile(t, "saved.tar", savedOf(t, map[string]v1.Image{"tools": image}))
	pushed := registry.Start(t).Push(t, "tools:1", image)
	for name, add := range map[string]func(*world) (images.Entry, error){
		"root file system": func(w *world) (images.Entry, error) { return w.importFrom(root, "") },
		"docker save":      func(w *world) (images.Entry, error) { return w.importFrom(saved, "") },
		"pull":             func(w *world) (images.Entry, error) { return w.pull(pushed.Ref) },
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := add(newWorld(t))
		must(t, err)
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size/4 {
			t.Errorf("%s: %d bytes were allocated for an image of %d", name, allocated, size)
		}
	}
}
