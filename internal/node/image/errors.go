//go:build linux

package image

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func notInstalled(digest sandbox.Digest) error {
	return sandbox.ErrNotFound.Errorf("the image %s is not installed on this node; pull or import it", digest)
}

// portError returns err, which may be nil, as it may cross the port.
func portError(doing string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		return sandbox.ErrUnavailable.Errorf("%s: the data directory is full (images leave %s free); free some space or remove an image",
			doing, sandbox.Bytes(freeBytesFloor))
	default:
		return sandbox.AsError(doing, err)
	}
}

// isOneOf reports whether err is any of the given error numbers.
func isOneOf(err error, numbers ...unix.Errno) bool {
	for _, number := range numbers {
		if errors.Is(err, number) {
			return true
		}
	}
	return false
}
