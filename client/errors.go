package client

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// A Code classes an [Error] by what to do about it. Test for one with [errors.Is].
type Code string

// The codes. A newer server may have more.
const (
	// The request can't succeed as written.
	ErrMalformed       Code = "MalformedRequest"
	ErrInvalid         Code = "ValidationError"
	ErrInvalidCommand  Code = "ToolValidationError"
	ErrRejected        Code = "ExecutionRejected"
	ErrTooLarge        Code = "TooLarge"
	ErrWorkspaceEscape Code = "WorkspaceEscape"

	// The credential is not accepted, or a scope or a policy says no.
	ErrUnauthenticated Code = "Unauthenticated"
	ErrForbidden       Code = "Forbidden"

	// Something is not as the request assumed. What is another's is not found.
	ErrNotFound             Code = "NotFound"
	ErrConflict             Code = "Conflict"
	ErrStaleLease           Code = "StaleLease"
	ErrPreconditionFailed   Code = "PreconditionFailed"
	ErrPreconditionRequired Code = "PreconditionRequired"

	// A person has denied the call; or its approval has expired, is cancelled or
	// used, or is for another call.
	ErrApprovalDenied  Code = "ApprovalDenied"
	ErrApprovalInvalid Code = "ApprovalInvalid"

	// Bytes changed on their way.
	ErrArtifactIntegrity Code = "ArtifactIntegrityError"

	// Something must be deleted first.
	ErrQuotaExceeded Code = "QuotaExceeded"
	ErrWorkspaceFull Code = "WorkspaceFull"

	// The sandbox has ended.
	ErrSandboxGone     Code = "SandboxGone"
	ErrEscapeSuspected Code = "SandboxEscapeSuspected"

	// The service, or a node of it, is down or busy, or has failed.
	ErrServiceUnavailable   Code = "ServiceUnavailable"
	ErrExecutionUnavailable Code = "ExecutionUnavailable"
	ErrInternal             Code = "InternalError"
)

func (c Code) Error() string { return string(c) }

// Error is a refusal or a failure that the server, or a proxy before it, reported.
type Error struct {
	// Status is HTTP's. It is zero if the error ended a stream that had begun well.
	Status int `json:"-"`
	// Code is empty if the reply was not Glovebox's, as a proxy's error page isn't.
	Code Code `json:"code"`
	// Message gives the cause, and then the fix.
	Message string `json:"message"`
	// Details are for programs. "field" names the part of the request at fault.
	Details map[string]any `json:"details"`
	// RequestID finds the request in the server's log.
	RequestID string `json:"request_id"`

	retryAfter time.Duration
}

// Error returns the message, as one line.
func (e *Error) Error() string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, cmp.Or(e.Message, string(e.Code)))
}

// Is reports whether target is the error's [Code].
func (e *Error) Is(target error) bool { return target == e.Code }

// passing reports whether the same request may do better in a moment.
func (e *Error) passing() bool {
	switch e.Status {
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	case http.StatusTooManyRequests:
		return e.Code != ErrQuotaExceeded
	}
	return e.Code == ErrServiceUnavailable || e.Code == ErrExecutionUnavailable
}

const maxErrorBytes = 1 << 20

// parseError reads the body of a failure, and has a message for one that isn't ours.
func parseError(body []byte, otherwise string) *Error {
	var reply struct {
		Error Error `json:"error"`
	}
	if unmarshal(body, &reply) != nil || reply.Error.Code == "" {
		return &Error{Message: otherwise}
	}
	return &reply.Error
}

// errorOf returns the error of a response that is not a success.
func (c *Client) errorOf(response *http.Response) *Error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes)) // The status says enough.
	advice := "check the server's address, and any proxy before it"
	if response.StatusCode/100 == 3 {
		advice = fmt.Sprintf("a redirect (to %.200q) is never followed, so give the server's own address", response.Header.Get("Location"))
	}
	e := parseError(body, fmt.Sprintf("%s answered %d %s, and not as Glovebox does; %s", c.server, response.StatusCode, http.StatusText(response.StatusCode), advice))
	e.Status, e.RequestID = response.StatusCode, cmp.Or(e.RequestID, response.Header.Get("X-Request-Id"))
	after := response.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 32); err == nil {
		e.retryAfter = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(after); err == nil {
		e.retryAfter = time.Until(at)
	}
	return e
}

// connectionError is a request that got no whole reply.
type connectionError struct {
	server string
	cause  error
	// unreached means that no connection was made.
	unreached bool
}

func (e *connectionError) Error() string {
	if e.unreached {
		return fmt.Sprintf("no Glovebox server answers at %s (%v); start one with `glovebox serve`, or set GLOVEBOX_SERVER", e.server, e.cause)
	}
	return fmt.Sprintf("the connection to %s broke (%v); the request may have taken effect, so look before sending it again", e.server, e.cause)
}

func (e *connectionError) Unwrap() error { return e.cause }

func (c *Client) broken(cause error) error { return &connectionError{server: c.server, cause: cause} }

func (c *Client) foreign(cause error) error {
	return fmt.Errorf("the reply of %s is not Glovebox's (%w); check the server's address, and any proxy before it", c.server, cause)
}
