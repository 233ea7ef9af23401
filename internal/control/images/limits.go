package images

import (
	"io"
	"time"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// The limits on what a registry, an archive or a caller may hand the catalog.
const (
	maxNameBytes      = 512
	maxEntries        = 10_000
	maxDocumentBytes  = 4 << 20 // an index, a manifest or a configuration
	maxIndexDepth     = 4
	maxLayers         = 256
	maxArchiveMembers = 10_000
	maxImageBytes     = 64 << 30    // an image's blobs together, or a decompressed archive
	maxSilence        = time.Minute // of a registry
)

func tooLarge(what string, limit sandbox.Bytes) error {
	return sandbox.ErrTooLarge.Errorf("%s is over %s; use a smaller image", what, limit)
}

// A Bound caps an archive, what it decompresses to, and an image's blobs together.
type Bound struct {
	Bytes sandbox.Bytes
	// Refusal returns the error for what is over it.
	Refusal func(what string, limit sandbox.Bytes) error
}

func ownBound() Bound { return Bound{maxImageBytes, tooLarge} }

func (b Bound) check(what string, size int64) error {
	if sandbox.Bytes(size) > b.Bytes {
		return b.Refusal(what, b.Bytes)
	}
	return nil
}

// reader returns a reader that fails once r has passed the bound.
func (b Bound) reader(what string, r io.Reader) io.Reader {
	var total int64
	return iofunc.Reader(func(p []byte) (int, error) {
		n, err := r.Read(p)
		total += int64(n)
		if err := b.check(what, total); err != nil {
			return 0, err
		}
		return n, err
	})
}
