//go:build linux

package image

import (
	"bufio"
	"bytes"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// decompress returns a layer's tar stream. It goes by the content, because
// media types are often wrong; the diff id says whether it was right.
func decompress(blob *bufio.Reader) (io.ReadCloser, error) {
	magic, _ := blob.Peek(4) // a failure comes again at the next read
	switch {
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		return gzip.NewReader(blob)
	case isZstd(magic):
		decoder, err := zstd.NewReader(blob, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	default:
		return io.NopCloser(blob), nil
	}
}

// isZstd recognizes a zstd frame, or the skippable frame that pzstd starts with.
func isZstd(magic []byte) bool {
	return string(magic) == "\x28\xb5\x2f\xfd" || len(magic) == 4 && magic[0]&0xf0 == 0x50 && string(magic[1:]) == "\x2a\x4d\x18"
}
