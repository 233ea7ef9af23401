package httpapi

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/tools"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// methodNotAllowed is a class that only HTTP has.
const methodNotAllowed fault.Code = "MethodNotAllowed"

// statuses holds the status of each class, of control's and of the ports'.
var statuses = map[fault.Code]int{
	fault.Malformed:            http.StatusBadRequest,
	fault.Unauthenticated:      http.StatusUnauthorized,
	fault.Forbidden:            http.StatusForbidden,
	fault.NotFound:             http.StatusNotFound,
	methodNotAllowed:           http.StatusMethodNotAllowed,
	fault.Conflict:             http.StatusConflict,
	fault.StaleLease:           http.StatusConflict,
	fault.PreconditionFailed:   http.StatusPreconditionFailed,
	fault.TooLarge:             http.StatusRequestEntityTooLarge,
	fault.Invalid:              http.StatusUnprocessableEntity,
	fault.ToolInvalid:          http.StatusUnprocessableEntity,
	fault.KeyReused:            http.StatusUnprocessableEntity,
	fault.PreconditionRequired: http.StatusPreconditionRequired,
	fault.QuotaExceeded:        http.StatusTooManyRequests,
	fault.ApprovalDenied:       http.StatusForbidden,
	fault.ApprovalInvalid:      http.StatusConflict,
	fault.ArtifactIntegrity:    http.StatusUnprocessableEntity,
	fault.Unavailable:          http.StatusServiceUnavailable,

	fault.Code(sandbox.ErrGone):            http.StatusGone,
	fault.Code(sandbox.ErrEscapeSuspected): http.StatusGone,
	fault.Code(sandbox.ErrRejected):        http.StatusUnprocessableEntity,
	fault.Code(sandbox.ErrWorkspaceEscape): http.StatusUnprocessableEntity,
	fault.Code(sandbox.ErrWorkspaceFull):   http.StatusInsufficientStorage,
	fault.Code(sandbox.ErrUnavailable):     http.StatusServiceUnavailable,
}

// errorReply is the body of every failure.
type errorReply struct {
	Problem problem `json:"error"`
}

type problem struct {
	Code      fault.Code     `json:"code" doc:"The class of the error. More may be added."`
	Message   string         `json:"message" doc:"The cause, and then the fix."`
	Details   map[string]any `json:"details"`
	RequestID string         `json:"request_id"`
}

func (e *errorReply) Error() string { return e.Problem.Message }

// GetStatus implements [huma.StatusError].
func (e *errorReply) GetStatus() int {
	if status, known := statuses[e.Problem.Code]; known {
		return status
	}
	return http.StatusInternalServerError
}

// public returns an error as the caller may see it, in a copy that may be given details.
func (c *call) public(err error) *fault.Error {
	public := fault.Public(err)
	if c.Err() != nil && (public.Code == fault.Internal || errors.Is(err, c.Err())) {
		return fault.Public(context.Canceled)
	} else if public.Code == fault.Internal {
		public.Message += ", under this request_id"
	}
	return public
}

// errorReply returns the body of an error, sets its headers, and logs what the caller may not see.
func (c *call) errorReply(err error) *errorReply {
	public := c.public(err)
	if public.Cause != nil {
		c.log.ErrorContext(c, "a request failed", "route", c.request.Pattern, "error", public.Cause)
	}
	reply := &errorReply{problem{Code: public.Code, Message: public.Message, Details: public.Details, RequestID: c.id}}
	switch reply.GetStatus() {
	case http.StatusServiceUnavailable, http.StatusTooManyRequests:
		c.writer.Header().Set("Retry-After", "1")
	case http.StatusUnauthorized:
		c.writer.Header().Set("WWW-Authenticate", "Bearer")
	}
	return reply
}

// fail answers with an error, or cuts the connection if it is too late for that.
// A call that waits for a person has an answer of its own.
func (c *call) fail(err error) {
	if pending, ok := errors.AsType[*tools.Pending](err); ok && c.writer.status == 0 {
		c.respond(http.StatusAccepted, pending)
		return
	}
	reply := c.errorReply(err)
	if c.writer.status != 0 {
		panic(http.ErrAbortHandler)
	}
	c.respond(reply.GetStatus(), reply)
}

func (c *call) respond(status int, body any) {
	c.writer.Header().Set("Content-Type", jsonType)
	c.writer.WriteHeader(status)
	_ = writeReply(c.writer, body) // Our own types can always be written.
}

// useOurErrors gives the library's refusals of parameters the form of our own.
// These two variables are its only way to do so.
var useOurErrors = sync.OnceFunc(func() {
	huma.NewError = func(int, string, ...error) huma.StatusError { return &errorReply{} }
	huma.NewErrorWithContext = func(ctx huma.Context, _ int, message string, errs ...error) huma.StatusError {
		err := errors.Join(append(errs, errors.New(message))...)
		if detail, ok := errors.AsType[*huma.ErrorDetail](err); ok {
			place, name, _ := strings.Cut(detail.Location, ".")
			err = fault.Invalid.Errorf("the %s parameter %.80q is refused (%.200s); /openapi.json lists those of each route", place, name, detail.Message).With("field", name)
		}
		return callOf(ctx.Context()).errorReply(err)
	}
})
