package sandbox

import (
	"context"
	"errors"
	"fmt"
	"syscall"
)

// A Code classes an error by what the caller should do about it. Test for one
// with [errors.Is].
type Code string

// The closed set of error classes.
const (
	// ErrUnavailable means unreachable, full, shutting down or over the start
	// budget. It is the only class worth retrying.
	ErrUnavailable Code = "ExecutionUnavailable"
	// ErrRejected means that the request can never succeed as written.
	ErrRejected Code = "ExecutionRejected"
	// ErrEscapeSuspected means that an invariant of the isolation broke. The
	// sandbox has been destroyed.
	ErrEscapeSuspected Code = "SandboxEscapeSuspected"
	// ErrGone means that the sandbox was destroyed, expired or crashed.
	ErrGone Code = "SandboxGone"
	// ErrWorkspaceEscape means that a path does not stay inside the workspace.
	ErrWorkspaceEscape Code = "WorkspaceEscape"
	// ErrWorkspaceFull means that a write met the byte or inode quota.
	ErrWorkspaceFull Code = "WorkspaceFull"
	// ErrNotFound means that a file or an image does not exist.
	ErrNotFound Code = "NotFound"
	// ErrConflict means that something else is in the way: a directory where a
	// file is meant, or a sandbox that still uses an image.
	ErrConflict Code = "Conflict"
	// ErrTooLarge means that a transfer is over its cap.
	ErrTooLarge Code = "TooLarge"
)

// ErrNoAnswer is the [ErrUnavailable] of a call that may or may not have taken
// effect. Every other one is the node's own, definite refusal.
var ErrNoAnswer = ErrUnavailable.Errorf("the node has stopped, or can't be reached")

func (c Code) Error() string { return string(c) }

// Errorf returns an error of this class. The message crosses the port, so pass
// an operating system error through [Cause] first.
func (c Code) Errorf(format string, args ...any) error {
	return &Error{Code: c, Message: fmt.Sprintf(format, args...)}
}

// Error is the only kind of error that a port returns, apart from the error of
// a context that the caller ended.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the error's class.
func (e *Error) Unwrap() error { return e.Code }

// Cause returns the part of err that may cross a port: a port error's message
// or the text of an errno. Any other text could name a host path, and is
// withheld.
func Cause(err error) string {
	if portErr, ok := errors.AsType[*Error](err); ok {
		return portErr.Message
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	for _, plain := range []error{context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, plain) {
			return plain.Error()
		}
	}
	return "internal error"
}

// AsError returns err as it may cross a port. An error without a class becomes
// [ErrUnavailable], described by what was being done and by its [Cause].
func AsError(doing string, err error) *Error {
	if portErr, ok := errors.AsType[*Error](err); ok {
		return portErr
	}
	return &Error{Code: ErrUnavailable, Message: doing + ": " + Cause(err)}
}
