package images

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Install makes sure that the node has an image. If it does, that costs one call
// to the node and nothing else.
func (c *Catalog) Install(ctx context.Context, node sandbox.Images, digest sandbox.Digest, progress Progress) (sandbox.Image, error) {
	image, err := node.Image(ctx, digest)
	if !errors.Is(err, sandbox.ErrNotFound) {
		return image, err
	}
	err = c.locked(ctx, func(entries []Entry) error {
		// Whoever held the lock may have been installing the same image.
		if image, err = node.Image(ctx, digest); !errors.Is(err, sandbox.ErrNotFound) {
			return err
		}
		id, err := v1.NewHash(string(digest))
		if err != nil || !Holds(entries, digest) {
			return unknownDigest(string(digest))
		}
		kept := c.blobsOf(digest)
		blobs, err := kept.contents(id)
		if err == nil {
			image, err = send(ctx, node, kept, blobs, progress)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return corrupt("the catalog has lost a blob of %s", digest)
		}
		return err
	})
	return image, explain(ctx, "installing the image", err)
}

// Export writes what [sandbox.Images.InstallImage] takes. It takes no lock, so it
// fails if the image is removed meanwhile. Its errors have no class.
func (c *Catalog) Export(ctx context.Context, digest sandbox.Digest, w io.Writer) error {
	id, err := v1.NewHash(string(digest))
	if err != nil {
		return err
	}
	blobs, err := c.blobsOf(digest).contents(id)
	if err != nil {
		return err
	}
	return Staged{dir: c.blobsOf(digest), blobs: blobs}.Export(ctx, w, nil)
}

// contents lists an image's blobs in the order in which a node takes them.
func (d blobDir) contents(id v1.Hash) ([]v1.Descriptor, error) {
	raw, err := os.ReadFile(d.path(id))
	if err != nil {
		return nil, err
	}
	var m manifest
	if err := decode("manifest", raw, &m); err != nil {
		return nil, err
	}
	return append([]v1.Descriptor{{Digest: id, Size: int64(len(raw))}}, m.blobs()...), m.validate()
}

// send streams an image's blobs to the node.
func send(ctx context.Context, node sandbox.Images, from blobDir, blobs []v1.Descriptor, progress Progress) (sandbox.Image, error) {
	meter := progress.start(ctx, StageUnpacking, totalSize(blobs))
	r, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := writeBlobs(w, from, blobs, meter)
		w.CloseWithError(err)
		written <- err
	}()
	image, err := node.InstallImage(ctx, sandbox.Digest(blobs[0].Digest.String()), r)
	r.Close() // the node may stop reading at any point
	if writeErr := <-written; err != nil && writeErr != nil && !errors.Is(writeErr, io.ErrClosedPipe) {
		return sandbox.Image{}, writeErr // the node saw only a broken stream
	}
	return image, err
}

func writeBlobs(w io.Writer, from blobDir, blobs []v1.Descriptor, meter *meter) error {
	archive := tar.NewWriter(w)
	for _, blob := range blobs {
		if err := writeBlob(archive, from, blob.Digest, meter); err != nil {
			return err
		}
	}
	return archive.Close()
}

func writeBlob(archive *tar.Writer, from blobDir, digest v1.Hash, meter *meter) error {
	file, err := os.Open(from.path(digest))
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: digest.String(), Size: info.Size()}); err != nil {
		return err
	}
	_, err = io.Copy(archive, meter.watch(file))
	return err
}
