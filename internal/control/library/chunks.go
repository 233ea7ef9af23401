package library

import (
	"bufio"
	"context"
	"errors"
	"io"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

const chunkBytes = 1 << 20

// writeChunks stores a staged image under an id, and returns the number of chunks.
// Each is a transaction of its own.
func (l *Library) writeChunks(ctx context.Context, id string, staged images.Staged, progress images.Progress) (chunks int64, err error) {
	buffer := bufio.NewWriterSize(iofunc.Writer(func(data []byte) (int, error) {
		if err := l.db.AddImageChunk(ctx, id, chunks, data); err != nil {
			return 0, err
		}
		chunks++
		return len(data), nil
	}), chunkBytes)
	if err = staged.Export(ctx, buffer, progress); err == nil {
		err = buffer.Flush()
	}
	return chunks, err
}

// readChunks copies a stored image to w. The progress may be nil.
func (l *Library) readChunks(ctx context.Context, image store.Image, w io.Writer, progress images.Progress) error {
	for number := range image.Chunks {
		data, err := l.db.ImageChunk(ctx, image.ID, number)
		if errors.Is(err, store.ErrNoRecord) {
			return fault.Unavailable.Errorf("the image %s was deleted while it was being installed; try again", image.Digest)
		} else if err != nil {
			return err
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
		if progress != nil {
			progress(images.StageUnpacking, min((number+1)*chunkBytes, image.SizeBytes), image.SizeBytes)
		}
	}
	return nil
}

func (l *Library) purgeChunks(ctx context.Context, id string) error {
	for {
		if found, err := l.db.PurgeImageChunks(ctx, id); err != nil || !found {
			return err
		}
	}
}
