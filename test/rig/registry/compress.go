package registry

import (
	"bytes"
	"compress/gzip"

	"github.com/klauspost/compress/zstd"
)

// Gzip compresses a layer or an archive.
func Gzip(data []byte) []byte {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, _ = w.Write(data) // A buffer can't fail.
	_ = w.Close()
	return compressed.Bytes()
}

// Zstd is like [Gzip].
func Zstd(data []byte) []byte {
	w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1)) // The option is valid.
	return w.EncodeAll(data, nil)
}
