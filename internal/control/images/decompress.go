package images

import (
	"bufio"
	"context"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// A compression is named as in a layer's media type.
type compression string

const (
	plain       compression = ""
	gzipped     compression = "+gzip"
	zstandard   compression = "+zstd"
	bufferBytes             = 256 << 10
)

// sniff goes by a file's first bytes, whatever its name says.
func sniff(file io.ReaderAt) (compression, error) {
	var start [6]byte
	n, _ := file.ReadAt(start[:], 0) // a failure comes again at the next read
	switch magic := string(start[:n]); {
	case strings.HasPrefix(magic, "\x1f\x8b"):
		return gzipped, nil
	case strings.HasPrefix(magic, "\x28\xb5\x2f\xfd"),
		start[0]&0xf0 == 0x50 && string(start[1:4]) == "\x2a\x4d\x18": // pzstd starts with a skippable frame
		return zstandard, nil
	case magic == "\xfd7zXZ\x00", strings.HasPrefix(magic, "BZh") && strings.HasSuffix(magic, "1A"):
		return plain, sandbox.ErrRejected.Errorf("the file is compressed with xz or bzip2; decompress it, or use gzip or zstd")
	default:
		return plain, nil
	}
}

// decompress returns what r holds. The reader's errors have a class. It heeds
// the context and the size limit, as a few bytes can stand for hours of work.
func (c compression) decompress(ctx context.Context, r io.Reader, limit sandbox.Bytes) (io.ReadCloser, error) {
	inflated, err := c.newReader(bufio.NewReaderSize(r, bufferBytes))
	if err != nil {
		return nil, unreadable(err)
	}
	var total sandbox.Bytes
	return explainReads(readCloser{Closer: inflated, Reader: readerFunc(func(p []byte) (int, error) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		n, err := inflated.Read(p)
		if total += sandbox.Bytes(n); total > limit {
			return 0, tooLarge("the decompressed archive", limit)
		}
		return n, err
	})}, unreadable), nil
}

func (c compression) newReader(r io.Reader) (io.ReadCloser, error) {
	switch c {
	case gzipped:
		return gzip.NewReader(r)
	case zstandard:
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	default:
		return io.NopCloser(r), nil
	}
}
