// Package iofunc makes readers and writers of functions.
package iofunc

import (
	"context"
	"io"
)

// Reader is an [io.Reader].
type Reader func([]byte) (int, error)

func (f Reader) Read(data []byte) (int, error) { return f(data) }

// Writer is an [io.Writer].
type Writer func([]byte) (int, error)

func (f Writer) Write(data []byte) (int, error) { return f(data) }

// Interruptible begins no read once ctx has ended.
func Interruptible(ctx context.Context, from io.Reader) io.Reader {
	return Reader(func(data []byte) (int, error) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		return from.Read(data)
	})
}
