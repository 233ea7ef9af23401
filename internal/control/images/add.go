package images

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/glovebox-sh/glovebox/internal/durable"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const undoTimeout = time.Minute

// add takes a staged image into the catalog. The node unpacks it first, so the
// catalog never lists an image that the node refuses.
func (c *Catalog) add(ctx context.Context, node sandbox.Images, staged blobDir, id v1.Hash, name string, progress Progress) (Entry, error) {
	blobs, err := staged.contents(id)
	if err != nil {
		return Entry{}, err
	}
	entry := Entry{
		Name: name, Digest: sandbox.Digest(id.String()),
		SizeBytes: totalSize(blobs), CreatedAt: time.Now().UTC().Truncate(time.Second),
	}
	err = c.locked(ctx, func(entries []Entry) error {
		if entries, entry = withEntry(entries, entry); len(entries) > maxEntries {
			return sandbox.ErrTooLarge.Errorf("the catalog has %d entries, which is its limit; remove an image", maxEntries)
		}
		_, err := node.Image(ctx, entry.Digest)
		wasAbsent := errors.Is(err, sandbox.ErrNotFound)
		if wasAbsent {
			_, err = send(ctx, node, staged, blobs, progress)
		}
		if err == nil {
			err = staged.moveTo(c.blobsOf(entry.Digest), blobs)
		}
		if err == nil {
			err = c.writeIndex(entries)
		}
		if err != nil && wasAbsent {
			// A call that failed on its way back may have installed the image too.
			undoCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
			defer cancel()
			_ = node.RemoveImage(undoCtx, entry.Digest) // the first failure is the one to act on
		}
		_ = c.sweep() // what resists is left for the next change
		return err
	})
	if err != nil {
		return Entry{}, err
	}
	return entry, nil
}

// moveTo moves blobs durably, over any copies that may have been damaged.
func (d blobDir) moveTo(to blobDir, blobs []v1.Descriptor) error {
	if err := os.MkdirAll(string(to), 0o700); err != nil {
		return err
	}
	moved := map[v1.Hash]bool{}
	for _, blob := range blobs {
		if !moved[blob.Digest] {
			if err := os.Rename(d.path(blob.Digest), to.path(blob.Digest)); err != nil {
				return err
			}
		}
		moved[blob.Digest] = true
	}
	return errors.Join(durable.Sync(string(to)), durable.Sync(filepath.Dir(string(to))))
}
