package images

import (
	"context"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/glovebox-sh/glovebox/internal/compression"
)

// stageTarball stages an image from a tar file of any kind.
func (im *importer) stageTarball(ctx context.Context, file io.ReaderAt, size int64) (v1.Hash, error) {
	packing, err := sniff(file)
	if err != nil {
		return v1.Hash{}, err
	}
	stream, err := decompress(ctx, packing, io.NewSectionReader(file, 0, size), maxImageBytes)
	if err != nil {
		return v1.Hash{}, err
	}
	defer stream.Close()
	members, err := listArchive(stream)
	if err != nil {
		return v1.Hash{}, err
	}
	if members == nil {
		return im.stageRoot(ctx, io.NewSectionReader(file, 0, size), packing)
	}

	// The members refer to each other in any order, which takes a plain file.
	if packing != compression.None {
		spool, err := os.CreateTemp(string(im.staged), "spool-")
		if err != nil {
			return v1.Hash{}, err
		}
		defer os.Remove(spool.Name())
		defer spool.Close()
		meter := im.progress.start(ctx, StageDecompressing, size)
		inflated, err := decompress(ctx, packing, meter.watch(io.NewSectionReader(file, 0, size)), maxImageBytes)
		if err != nil {
			return v1.Hash{}, err
		}
		defer inflated.Close()
		if _, err := io.Copy(spool, im.catalog.bound.reader("the decompressed archive", inflated)); err != nil {
			return v1.Hash{}, err
		}
		file = spool
	}
	// Docker writes both kinds into one archive, and the layout keeps the digest.
	if _, isLayout := members[layoutMarker]; isLayout {
		return im.stageLayout(ctx, archive{file, members})
	}
	return im.stageSaved(ctx, archive{file, members})
}
