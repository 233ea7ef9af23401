package images

import (
	"time"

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
