package nodewire

import (
	"cmp"
	"context"
	"errors"
	"io"

	"connectrpc.com/connect"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// classHeader carries an error's [sandbox.Code]. An error without it comes from
// the transport, not from the node.
const classHeader = "Glovebox-Error-Class"

func encodeError(err error) error {
	if err == nil {
		return nil
	}
	// The node may see the caller's deadline pass before the caller does. With a
	// class, that would read as a refusal, while the work goes on.
	if _, classed := errors.AsType[*sandbox.Error](err); !classed {
		if errors.Is(err, context.DeadlineExceeded) {
			return connect.NewError(connect.CodeDeadlineExceeded, context.DeadlineExceeded)
		} else if errors.Is(err, context.Canceled) {
			return connect.NewError(connect.CodeCanceled, context.Canceled)
		}
	}
	portErr := sandbox.AsError("the node failed", err)
	code := connect.CodeFailedPrecondition
	if portErr.Code == sandbox.ErrUnavailable {
		code = connect.CodeUnavailable
	}
	encoded := connect.NewError(code, portErr)
	encoded.Meta().Set(classHeader, string(portErr.Code))
	return encoded
}

// decodeError withholds the text of a transport error, which could name a socket.
func decodeError(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	encoded, ok := errors.AsType[*connect.Error](err)
	_, hasDeadline := ctx.Deadline()
	switch {
	case ok && encoded.Meta().Get(classHeader) != "":
		return &sandbox.Error{Code: sandbox.Code(encoded.Meta().Get(classHeader)), Message: encoded.Message()}
	case ctx.Err() != nil:
		return ctx.Err()
	case hasDeadline && connect.IsWireError(err) && connect.CodeOf(err) == connect.CodeDeadlineExceeded:
		return context.DeadlineExceeded
	case connect.CodeOf(err) == connect.CodeUnimplemented:
		return sandbox.ErrRejected.Errorf("the node speaks another version of the protocol; install all four programs from one release")
	case connect.CodeOf(err) == connect.CodeResourceExhausted:
		return sandbox.ErrRejected.Errorf("the message is over the protocol's limit of %s", sandbox.Bytes(maxRequestBytes))
	default:
		return sandbox.ErrNoAnswer
	}
}

// brokenStream is decodeError for a stream that ended before its last reply,
// with or without an error.
func brokenStream(ctx context.Context, err error) error {
	return decodeError(ctx, cmp.Or(err, io.ErrUnexpectedEOF))
}
