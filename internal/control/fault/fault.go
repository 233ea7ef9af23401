// Package fault holds the classes of error that control adds to those of package
// sandbox. A front door shows a caller these two kinds, and no other.
package fault

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// A Code classes an error by what the caller should do about it. Test for one
// with [errors.Is]. Its text is public, and never changes.
type Code string

// The classes.
const (
	// Malformed means that the request could not be read at all.
	Malformed Code = "MalformedRequest"
	// Invalid means that it was read, and can never succeed as written.
	Invalid Code = "ValidationError"
	// ToolInvalid is Invalid for the arguments of a command or a tool.
	ToolInvalid     Code = "ToolValidationError"
	TooLarge        Code = "TooLarge"
	Unauthenticated Code = "Unauthenticated"
	// Forbidden means that a scope is missing, or that a policy says no.
	Forbidden Code = "Forbidden"
	// NotFound also stands for whatever belongs to someone else.
	NotFound             Code = "NotFound"
	Conflict             Code = "Conflict"
	StaleLease           Code = "StaleLease"
	PreconditionRequired Code = "PreconditionRequired"
	PreconditionFailed   Code = "PreconditionFailed"
	KeyReused            Code = "IdempotencyKeyReused"
	QuotaExceeded        Code = "QuotaExceeded"
	// ApprovalDenied means that a person has said no, and ApprovalInvalid that an
	// approval has expired, is cancelled or used, or is for another call.
	ApprovalDenied  Code = "ApprovalDenied"
	ApprovalInvalid Code = "ApprovalInvalid"
	// ArtifactIntegrity means that bytes changed on their way, and nothing was stored.
	ArtifactIntegrity Code = "ArtifactIntegrityError"
	// Internal means a failure of which a caller may know nothing more.
	Internal Code = "InternalError"
	// Unavailable means that control, or something that it needs, is down or busy.
	Unavailable Code = "ServiceUnavailable"
)

func (c Code) Error() string { return string(c) }

// Errorf returns an error of this class. A caller reads the message, which names
// the cause and then the fix.
func (c Code) Errorf(format string, args ...any) *Error {
	return &Error{Code: c, Message: fmt.Sprintf(format, args...)}
}

// Error is an error that a caller may see.
type Error struct {
	Code    Code
	Message string
	// Details are for programs. "field" names the part of the request at fault.
	Details map[string]any
	// Cause is for the operator's log alone.
	Cause error
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the error's class.
func (e *Error) Unwrap() error { return e.Code }

// LogValue shows the cause too, which only a log may.
func (e *Error) LogValue() slog.Value {
	if e.Cause == nil {
		return slog.StringValue(e.Message)
	}
	return slog.StringValue(fmt.Sprintf("%s (%v)", e.Message, e.Cause))
}

// With adds a detail, and returns the error.
func (e *Error) With(name string, value any) *Error {
	if e.Details == nil {
		e.Details = map[string]any{}
	}
	e.Details[name] = value
	return e
}

// Because sets the cause, and returns the error.
func (e *Error) Because(cause error) *Error {
	e.Cause = cause
	return e
}

// Public returns any error as a caller may see it, in a copy that may be changed.
func Public(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return &Error{Code: known.Code, Message: known.Message, Details: maps.Clone(known.Details), Cause: known.Cause}
	}
	switch port, ok := errors.AsType[*sandbox.Error](err); {
	case ok:
		return &Error{Code: Code(port.Code), Message: port.Message}
	case errors.Is(err, context.Canceled):
		return Unavailable.Errorf("the request was interrupted, as when the service shuts down; try again")
	case errors.Is(err, context.DeadlineExceeded):
		return Unavailable.Errorf("something that the service needs did not answer in time; try again").Because(err)
	}
	return Internal.Errorf("the service failed; its log says why").Because(err)
}

// Field returns an [Invalid] error about a field, given by its dotted name. The
// message is that name, a space, and the rest.
func Field(field, format string, args ...any) *Error {
	return Invalid.Errorf("%s %s", field, fmt.Sprintf(format, args...)).With("field", field)
}

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:@-]*$`)

// CheckName refuses an id that a caller chose, unless it is safe in a URL, a log
// and a node's spec.
func CheckName(field, name string) error {
	if len(name) > 128 || !namePattern.MatchString(name) {
		return Field(field, "is %.140q; use 1 to 128 letters, digits or ._:@-, beginning with a letter or digit", name)
	}
	return nil
}

// CheckText refuses free text that is too long, or is not one line of UTF-8.
func CheckText(field, text string, maxBytes int) error {
	switch {
	case len(text) > maxBytes:
		return Field(field, "is over %d bytes; shorten it", maxBytes)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return Field(field, "is %q; use one line of UTF-8, without control characters", text)
	}
	return nil
}
