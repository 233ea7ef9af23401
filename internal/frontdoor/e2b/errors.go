package e2b

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"connectrpc.com/connect"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// unsupported is the refusal of something that E2B has, and Glovebox doesn't.
func unsupported(feature, instead string) error {
	return fault.Invalid.Errorf("Glovebox does not support %s; %s", feature, instead)
}

func quoted(text string) string { return fmt.Sprintf("%.80q", text) }

// explain is [httpapi.Exchange.Explain], with the statuses by which the SDKs choose an error's class.
func (c *call) explain(err error) (status int, message string) {
	switch status, public := c.Explain(err); status {
	case http.StatusUnprocessableEntity:
		return http.StatusBadRequest, public.Message
	case http.StatusGone:
		// By these words, the SDKs tell a sandbox that has ended from one that they can't reach.
		return status, "the sandbox was not found: " + public.Message
	default:
		return status, public.Message
	}
}

type errorReply struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func refuseAsAPI(c *call, err error) { c.refuse(err, http.StatusNotFound) }

func refuseAsSandbox(c *call, err error) { c.refuse(err, http.StatusBadGateway) }

// refuse answers with an error. E2B's servers differ in their status for a sandbox that has ended.
func (c *call) refuse(err error, gone int) {
	status, message := c.explain(err)
	if status == http.StatusGone {
		status = gone
	}
	_ = c.respond(status, errorReply{status, message})
}

// rpcCodes holds the code for each status of [call.explain]. To the SDKs
// "unavailable" means that the sandbox has ended, so a busy service can't say that.
var rpcCodes = map[int]connect.Code{
	http.StatusBadRequest:            connect.CodeInvalidArgument,
	http.StatusUnauthorized:          connect.CodeUnauthenticated,
	http.StatusForbidden:             connect.CodePermissionDenied,
	http.StatusNotFound:              connect.CodeNotFound,
	http.StatusConflict:              connect.CodeFailedPrecondition,
	http.StatusGone:                  connect.CodeUnavailable,
	http.StatusRequestEntityTooLarge: connect.CodeInvalidArgument,
	http.StatusTooManyRequests:       connect.CodeResourceExhausted,
	http.StatusServiceUnavailable:    connect.CodeAborted,
	http.StatusInsufficientStorage:   connect.CodeFailedPrecondition,
}

// rpcError puts an error in the terms of Connect. A handler's own [connect.Error] stays as it is.
func (c *call) rpcError(err error) error {
	_, ofControl := errors.AsType[*fault.Error](err)
	_, ofPort := errors.AsType[*sandbox.Error](err)
	own, ofConnect := err.(*connect.Error) //nolint:errorlint // One that a node's client has wrapped is not for the caller.
	switch {
	case err == nil:
		return nil
	case ofConnect:
		return own
	case errors.Is(c.Err(), context.DeadlineExceeded) && (!ofControl && !ofPort || errors.Is(err, sandbox.ErrUnavailable)):
		return connect.NewError(connect.CodeDeadlineExceeded, errors.New("the call ran past its timeout"))
	}
	status, message := c.explain(err)
	code, known := rpcCodes[status]
	if !known {
		code = connect.CodeInternal
	}
	return connect.NewError(code, errors.New(message))
}

func refuseAsRPC(c *call, err error) {
	_ = connect.NewErrorWriter().Write(c.Writer, c.Request, c.rpcError(err)) // Only a client that has left fails to get it.
}
