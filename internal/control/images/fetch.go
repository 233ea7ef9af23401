package images

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sync/errgroup"
)

const parallelFetches = 3

// A source holds content by its digest: a registry, or an OCI layout. Its errors
// have a class, those of its readers too. What it returns is not yet verified.
type source interface {
	manifest(ctx context.Context, digest v1.Hash) ([]byte, error)
	blob(ctx context.Context, digest v1.Hash) (io.ReadCloser, error)
}

// fetch copies an image into staging, and returns its manifest's digest. top is
// that manifest, or an index that leads to it.
func (c *Catalog) fetch(ctx context.Context, from source, top []byte, into blobDir, stage string, progress Progress) (v1.Hash, error) {
	raw, m, err := descend(ctx, from, top)
	if err != nil {
		return v1.Hash{}, err
	}
	if err := c.bound.check("the image", totalSize(m.blobs())); err != nil {
		return v1.Hash{}, err
	}
	// A layer may come twice in one image.
	var layers []v1.Descriptor
	for _, layer := range m.Layers {
		if !slices.ContainsFunc(layers, func(seen v1.Descriptor) bool { return seen.Digest == layer.Digest }) {
			layers = append(layers, layer)
		}
	}
	meter := progress.start(ctx, stage, m.Config.Size+totalSize(layers))

	// The configuration goes first, so that the wrong platform costs no download.
	if err := c.fetchBlob(ctx, from, m.Config, into, meter); err != nil {
		return v1.Hash{}, err
	}
	config, err := os.ReadFile(into.path(m.Config.Digest))
	if err != nil {
		return v1.Hash{}, err
	}
	if err := checkPlatform(config); err != nil {
		return v1.Hash{}, err
	}

	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelFetches)
	for _, layer := range layers {
		group.Go(func() error { return c.fetchBlob(groupCtx, from, layer, into, meter) })
	}
	if err := group.Wait(); err != nil {
		return v1.Hash{}, err
	}
	stored, err := into.putBytes(raw)
	return stored.Digest, err
}

// descend follows indexes down to the manifest of this platform's image.
func descend(ctx context.Context, from source, raw []byte) ([]byte, *manifest, error) {
	for range maxIndexDepth + 1 {
		var m manifest
		if err := decode("manifest", raw, &m); err != nil {
			return nil, nil, err
		}
		if m.Manifests == nil {
			return raw, &m, m.validate()
		}
		members, err := forThisPlatform(m.Manifests)
		if err != nil {
			return nil, nil, err
		}
		// One that names this platform beats one that names none.
		best := max(0, slices.IndexFunc(members, func(m v1.Descriptor) bool { return m.Platform != nil }))
		if raw, err = fetchManifest(ctx, from, members[best]); err != nil {
			return nil, nil, err
		}
	}
	return nil, nil, corrupt("its indexes nest more than %d deep", maxIndexDepth)
}

func fetchManifest(ctx context.Context, from source, want v1.Descriptor) ([]byte, error) {
	if err := checkDescriptor(want); err != nil {
		return nil, err
	}
	raw, err := from.manifest(ctx, want.Digest)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(verified(bytes.NewReader(raw), want))
}

func (c *Catalog) fetchBlob(ctx context.Context, from source, want v1.Descriptor, into blobDir, meter *meter) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if into.borrow(filepath.Join(c.dir, imagesDir), want) {
		meter.add(want.Size)
		return nil
	}
	blob, err := from.blob(ctx, want.Digest)
	if err != nil {
		return err
	}
	defer blob.Close()
	_, err = into.put(verified(meter.watch(blob), want))
	return err
}
