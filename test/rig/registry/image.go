package registry

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"maps"
	"runtime"
	"slices"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Image builds an image for this machine, of the given layers, lowest first.
func Image(tb testing.TB, env []string, layers ...v1.Layer) v1.Image {
	tb.Helper()
	return ImageFor(tb, runtime.GOARCH, env, layers...)
}

// ImageFor is like [Image], for Linux on any architecture.
func ImageFor(tb testing.TB, architecture string, env []string, layers ...v1.Layer) v1.Image {
	tb.Helper()
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: architecture, Config: v1.Config{Env: env}, RootFS: v1.RootFS{Type: "layers"},
	})
	must(tb, err)
	image, err = mutate.AppendLayers(image, layers...)
	must(tb, err)
	return image
}

// Layer builds a gzip layer of files, given as their contents by name.
func Layer(tb testing.TB, files map[string]string) v1.Layer {
	tb.Helper()
	archive := Tar(tb, files)
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive)), nil })
	must(tb, err)
	return layer
}

// TarballLayer makes a layer of a tar file. It spends no time on compressing it.
func TarballLayer(tb testing.TB, path string) v1.Layer {
	tb.Helper()
	layer, err := tarball.LayerFromFile(path, tarball.WithCompressionLevel(gzip.NoCompression))
	must(tb, err)
	return layer
}

// Tar returns a tar archive of files, given as their contents by name.
func Tar(tb testing.TB, files map[string]string) []byte {
	tb.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		must(tb, w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(files[name]))}))
		_, err := io.WriteString(w, files[name])
		must(tb, err)
	}
	must(tb, w.Close())
	return archive.Bytes()
}
