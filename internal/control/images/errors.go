package images

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
	"unicode"

	"github.com/glovebox-sh/glovebox/internal/iofunc"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// explain returns err, which may be nil, as the catalog's callers see it. Errors
// of registries and archives get their class where they arise, so one without a
// class comes from the catalog's own directory.
func explain(ctx context.Context, doing string, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return fmt.Errorf("%s: %w", doing, ctx.Err())
	}
	if classed, ok := errors.AsType[*sandbox.Error](err); ok {
		return classed
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return sandbox.ErrUnavailable.Errorf("%s: the data directory is full; free some space or remove an image", doing)
	}
	return sandbox.ErrUnavailable.Errorf("%s: %s; check the data directory and try again", doing, oneLine(err))
}

func corrupt(format string, args ...any) error {
	return sandbox.ErrRejected.Errorf("the image is corrupt: "+format+"; fetch or build it again", args...)
}

// oneLine makes an error that may quote a stranger fit for a terminal.
func oneLine(err error) string {
	words := strings.FieldsFunc(err.Error(), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return fmt.Sprintf("%.300s", strings.Join(words, " "))
}

// explainReads passes a reader's failures through explain, so that they can be
// told from those of the disk that it is copied to.
func explainReads(r io.ReadCloser, explain func(error) error) io.ReadCloser {
	return readCloser{Closer: r, Reader: iofunc.Reader(func(p []byte) (int, error) {
		n, err := r.Read(p)
		if err != nil && !errors.Is(err, io.EOF) {
			err = explain(err)
		}
		return n, err
	})}
}

type readCloser struct {
	io.Reader
	io.Closer
}

// unreadable classes an error from reading or decoding a local file.
func unreadable(err error) error {
	if classed, ok := errors.AsType[*sandbox.Error](err); ok {
		return classed
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return sandbox.ErrRejected.Errorf("can't read the image (%.100q: %s); check the path and its permissions", filepath.Base(failure.Path), oneLine(failure.Err))
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return corrupt("the archive is cut short")
	}
	return corrupt("the archive is damaged (%s)", oneLine(err))
}
