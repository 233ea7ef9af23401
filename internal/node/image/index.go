//go:build linux

package image

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"maps"
	"path"
	"strings"
	"sync"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// maxIndexed bounds an index. Control sends an image again if it was dropped.
const maxIndexed = 4096

// Index implements [sandbox.Images] for a node whose cluster pulls images for
// itself. It verifies and describes them, and keeps none of their files.
type Index struct {
	mu     sync.Mutex
	images map[sandbox.Digest]sandbox.Image
}

// NewIndex returns an empty one.
func NewIndex() *Index { return &Index{images: map[sandbox.Digest]sandbox.Image{}} }

// Image implements [sandbox.Images].
func (x *Index) Image(_ context.Context, digest sandbox.Digest) (sandbox.Image, error) {
	if digest == sandbox.HostImage {
		return sandbox.Image{}, sandbox.ErrRejected.Errorf("a pod can't have the image host; pull one from a registry, and name it")
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	image, found := x.images[digest]
	if !found {
		return image, sandbox.ErrNotFound.Errorf("the image %.80s is not on this node", digest)
	}
	return image, nil
}

// InstallImage implements [sandbox.Images].
func (x *Index) InstallImage(ctx context.Context, digest sandbox.Digest, blobs io.Reader) (sandbox.Image, error) {
	if image, err := x.Image(ctx, digest); !errors.Is(err, sandbox.ErrNotFound) {
		return image, err
	}
	image, err := receive(ctx, digest, blobs, describe)
	if err != nil {
		return image, err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	for other := range x.images {
		if len(x.images) < maxIndexed {
			break
		}
		delete(x.images, other)
	}
	x.images[digest] = image
	return image, nil
}

// RemoveImage implements [sandbox.Images]. Pods that run the image don't need the index.
func (x *Index) RemoveImage(_ context.Context, digest sandbox.Digest) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.images, digest)
	return nil
}

// describe follows no link, so it misses a bash that is on the PATH only through a
// linked directory. Control then uses sh.
func describe(ctx context.Context, image *sandbox.Image, blobs *blobStream) error {
	config, eachLayer, err := readHead(blobs, image)
	if err != nil {
		return err
	}
	// A runtime mounts the host's disk at each, outside every quota, and through a link can be led to cover the guest.
	if len(config.Config.Volumes) > 0 {
		return sandbox.ErrRejected.Errorf("the image declares a VOLUME, which a pod can't be given safely; rebuild it without, as with `FROM scratch` and `COPY --from=IMAGE / /`")
	}
	// layerOf holds the places that have a bash, and which layer put it there.
	places, layerOf, layer := map[string]bool{}, map[string]int{}, 0
	for _, place := range placesOfBash(image.Environment) {
		places[place] = true
	}
	note := func(header *tar.Header) {
		name := path.Join("/", header.Name)
		if hidden, isWhiteout := strings.CutPrefix(path.Base(name), whiteoutPrefix); isWhiteout {
			if path.Base(name) == opaqueMarker {
				hidden = ""
			}
			under := strings.TrimSuffix(path.Join(path.Dir(name), hidden), "/") + "/"
			maps.DeleteFunc(layerOf, func(place string, from int) bool { return from < layer && strings.HasPrefix(place+"/", under) })
		} else if delete(layerOf, name); places[name] && header.Typeflag != tar.TypeDir && header.Mode&0o111 != 0 {
			layerOf[name] = layer
		}
	}
	spent := &budget{limits: defaultLimits}
	err = eachLayer(ctx, func(ctx context.Context, blob io.Reader, diffID sandbox.Digest) error {
		layer++
		return readLayer(ctx, blob, diffID, spent, func(header *tar.Header, _ io.Reader) error {
			note(header)
			return nil
		})
	})
	image.HasBash = len(layerOf) > 0
	return err
}
