//go:build linux

package workspace

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"sync"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

type buffer [128 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// copyHashed copies at most limit bytes, and returns their count and digest.
func (w *Workspace) copyHashed(ctx context.Context, to io.Writer, from io.Reader, limit int64) (int64, digest, error) {
	scratch := buffers.Get().(*buffer)
	defer buffers.Put(scratch)
	interruptible := iofunc.Reader(func(p []byte) (int, error) {
		if err := w.interrupted(ctx); err != nil {
			return 0, err
		}
		return from.Read(p)
	})
	hash := sha256.New()
	n, err := io.CopyBuffer(io.MultiWriter(to, hash), io.LimitReader(interruptible, limit), scratch[:])
	if err != nil && ctx.Err() != nil {
		// The caller's stream usually breaks because the caller went away.
		err = ctx.Err()
	}
	return n, digest(hash.Sum(nil)), err
}

// callerReader and callerWriter class the errors of a caller's stream at once,
// so that a full disk at the far end is not taken for a full workspace.
type (
	callerReader struct{ io.Reader }
	callerWriter struct{ io.Writer }
)

func (c callerReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	if err != nil && err != io.EOF {
		return n, sandbox.AsError("receiving the file", err)
	}
	return n, err
}

func (c callerWriter) Write(p []byte) (int, error) {
	n, err := c.Writer.Write(p)
	if err != nil {
		return n, sandbox.AsError("sending the file", err)
	}
	return n, nil
}

// exhausted reports whether r has nothing left.
func exhausted(r io.Reader) (bool, error) {
	_, err := io.ReadFull(r, make([]byte, 1))
	if errors.Is(err, io.EOF) {
		return true, nil
	}
	return false, err
}
