package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"testing"
)

func TestAsErrorWithholdsHostPaths(t *testing.T) {
	for err, want := range map[error]Error{
		&fs.PathError{Op: "open", Path: "/srv/a", Err: syscall.ENOSPC}: {ErrUnavailable, "booting: " + syscall.ENOSPC.Error()},
		fmt.Errorf("/srv/a: %w", context.Canceled):                     {ErrUnavailable, "booting: context canceled"},
		fmt.Errorf("/srv/a: %w", ErrGone.Errorf("it crashed")):         {ErrGone, "it crashed"},
		errors.New("/srv/a is damaged"):                                {ErrUnavailable, "booting: internal error"},
	} {
		if got := AsError("booting", err); *got != want || !errors.Is(got, want.Code) {
			t.Errorf("%v: got %#v, want %#v", err, *got, want)
		}
	}
}
