//go:build linux

package image

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// InstallImage implements [sandbox.Images]. It reads nothing from blobs if the
// image is already installed, and stops reading at the first fault.
func (s *Store) InstallImage(ctx context.Context, digest sandbox.Digest, blobs io.Reader) (sandbox.Image, error) {
	if digest == sandbox.HostImage {
		return sandbox.Image{}, sandbox.ErrRejected.Errorf("the image host is built in, and can't be installed")
	}
	if image, err := s.Image(ctx, digest); !errors.Is(err, sandbox.ErrNotFound) {
		return image, err
	}
	s.reclaimStaging()

	return receive(ctx, digest, blobs, s.install)
}

// receive runs install, and returns its error as it may cross the port.
func receive(ctx context.Context, digest sandbox.Digest, blobs io.Reader, install func(context.Context, *sandbox.Image, *blobStream) error) (sandbox.Image, error) {
	source := &sourceReader{ctx: ctx, r: blobs}
	image := sandbox.Image{Digest: digest}
	switch err := install(ctx, &image, newBlobStream(source)); {
	case err == nil:
		return image, nil
	case ctx.Err() != nil:
		return sandbox.Image{}, ctx.Err()
	case source.err != nil:
		// To the parsers, a broken connection looks like a corrupt image.
		return sandbox.Image{}, sandbox.AsError("receiving the image", source.err)
	default:
		return sandbox.Image{}, portError("installing the image", err)
	}
}

func (s *Store) install(ctx context.Context, image *sandbox.Image, blobs *blobStream) error {
	_, eachLayer, err := readHead(blobs, image)
	if err != nil {
		return err
	}
	return s.build(nameOf(image.Digest), image, func(root *tree) error { return eachLayer(ctx, newUnpacker(root, s.limits).unpackLayer) })
}

// A layerReader reads one layer's blob to its end.
type layerReader func(ctx context.Context, blob io.Reader, diffID sandbox.Digest) error

// readHead reads what comes before the layers, and returns a function that reads the rest.
func readHead(blobs *blobStream, image *sandbox.Image) (_ *config, eachLayer func(context.Context, layerReader) error, _ error) {
	manifest, err := readManifest(blobs, image.Digest)
	if err != nil {
		return nil, nil, err
	}
	config, err := readConfig(blobs, manifest)
	if err != nil {
		return nil, nil, err
	}
	image.Environment = config.Config.Env
	return config, func(ctx context.Context, read layerReader) error {
		for i, layer := range manifest.Layers {
			blob, err := blobs.next(layer)
			if err != nil {
				return err
			}
			if err := read(ctx, blob, config.RootFS.DiffIDs[i]); err != nil {
				return err
			}
		}
		return blobs.end()
	}, nil
}

// build has fill write a root file system in staging, prepares it for
// sandboxes, and publishes it under name. On failure nothing is left.
func (s *Store) build(name string, image *sandbox.Image, fill func(*tree) error) (err error) {
	staged, err := s.stage()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, staged.discard()) }()

	root, err := createTree(filepath.Join(staged.path, rootDir))
	if err != nil {
		return err
	}
	defer root.close()
	if err := fill(root); err != nil {
		return err
	}
	if err := prepare(root); err != nil {
		return err
	}
	image.HasBash = hasBash(filepath.Join(staged.path, rootDir), image.Environment)
	description, err := json.Marshal(image)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(staged.path, descriptionFile), description, 0o600); err != nil {
		return err
	}
	if err := staged.sync(); err != nil {
		return err
	}
	return s.publish(staged, name)
}

// A sourceReader stops when its context ends, and remembers why reading failed.
type sourceReader struct {
	ctx context.Context
	r   io.Reader
	err error
}

func (s *sourceReader) Read(p []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := s.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		s.err = err
	}
	return n, err
}
