// Package compression recognizes and opens the compressions of an image's
// layers. Control and the node share it, so that they read a layer alike.
package compression

import (
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// Kind is a compression, named as in a layer's media type.
type Kind string

// The kinds.
const (
	None Kind = ""
	Gzip Kind = "+gzip"
	Zstd Kind = "+zstd"
)

// MagicBytes is how much of a stream's start [Sniff] needs.
const MagicBytes = 4

// maxZstdWindow is what zstd itself decodes without a flag.
const maxZstdWindow = 128 << 20

// Sniff goes by a stream's first bytes, because names and media types are often wrong.
func Sniff(start []byte) Kind {
	switch magic := string(start); {
	case strings.HasPrefix(magic, "\x1f\x8b"):
		return Gzip
	case strings.HasPrefix(magic, "\x28\xb5\x2f\xfd"),
		len(magic) >= MagicBytes && magic[0]&0xf0 == 0x50 && magic[1:4] == "\x2a\x4d\x18": // pzstd starts with a skippable frame
		return Zstd
	default:
		return None
	}
}

// NewReader returns what r holds. The caller must bound how much it reads.
func (k Kind) NewReader(r io.Reader) (io.ReadCloser, error) {
	switch k {
	case Gzip:
		return gzip.NewReader(r)
	case Zstd:
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	default:
		return io.NopCloser(r), nil
	}
}
