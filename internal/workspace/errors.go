//go:build linux

package workspace

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

var errClosed = sandbox.ErrGone.Errorf("the workspace went with its sandbox; create a new sandbox")

// portError returns err as it may cross the port: with a class, and naming no
// path but the caller's own.
func portError(doing, path string, err error) error {
	for _, plain := range []error{nil, context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, plain) {
			return plain
		}
	}
	doing = fmt.Sprintf("%s %.200q", doing, path)
	errno, _ := errors.AsType[unix.Errno](err)
	if meaning, ok := meanings[errno]; ok {
		return meaning.code.Errorf("%s: %s", doing, meaning.text)
	}
	return sandbox.AsError(doing, err)
}

var meanings = map[unix.Errno]struct {
	code sandbox.Code
	text string
}{
	unix.ENOENT:    {sandbox.ErrNotFound, "it does not exist; list its directory to see what does"},
	unix.ENOTDIR:   {sandbox.ErrNotFound, "one of its parents is not a directory; check the path"},
	unix.EEXIST:    {sandbox.ErrConflict, "the name is taken; remove what has it, or choose another"},
	unix.EISDIR:    {sandbox.ErrConflict, "a directory is in the way; remove it, or choose another name"},
	unix.ENOTEMPTY: {sandbox.ErrConflict, "a directory that is not empty is in the way; remove it, or choose another name"},
	unix.EACCES:    {sandbox.ErrConflict, "its mode, or a parent's, forbids that; run chmod in the sandbox"},
	unix.ELOOP:     {sandbox.ErrConflict, "a running process put a link in its path; try again once that has ended"},
	unix.EXDEV:     {sandbox.ErrWorkspaceEscape, "it is on another mount than the workspace"},
	unix.ENOSPC:    {sandbox.ErrWorkspaceFull, "the workspace is full; delete files, or raise workspace_bytes or inodes_max"},
	unix.EDQUOT:    {sandbox.ErrWorkspaceFull, "the volume's quota is used up; delete files, or raise the quota"},
	unix.ENOSYS:    {sandbox.ErrUnavailable, "the node's kernel lacks openat2; run it on Linux 5.6 or later"},
}

// isAbsent reports whether err means that nothing has the name.
func isAbsent(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR)
}
