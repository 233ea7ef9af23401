package images

import (
	"bufio"
	"context"
	"io"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/glovebox-sh/glovebox/internal/compression"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const bufferBytes = 256 << 10

// sniff goes by a file's first bytes, whatever its name says.
func sniff(file io.ReaderAt) (compression.Kind, error) {
	var start [6]byte
	n, _ := file.ReadAt(start[:], 0) // a failure comes again at the next read
	if magic := string(start[:n]); magic == "\xfd7zXZ\x00" || strings.HasPrefix(magic, "BZh") && strings.HasSuffix(magic, "1A") {
		return compression.None, sandbox.ErrRejected.Errorf("the file is compressed with xz or bzip2; decompress it, or use gzip or zstd")
	}
	return compression.Sniff(start[:n]), nil
}

// decompress returns what r holds. The reader's errors have a class. It heeds
// the context and the size limit, as a few bytes can stand for hours of work.
func decompress(ctx context.Context, packing compression.Kind, r io.Reader, limit sandbox.Bytes) (io.ReadCloser, error) {
	inflated, err := packing.NewReader(bufio.NewReaderSize(r, bufferBytes))
	if err != nil {
		return nil, unreadable(err)
	}
	var total sandbox.Bytes
	return explainReads(readCloser{Closer: inflated, Reader: iofunc.Reader(func(p []byte) (int, error) {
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
