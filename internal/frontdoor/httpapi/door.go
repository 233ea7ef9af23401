package httpapi

import (
	"context"
	"io"
	"net/http"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// A Door is another protocol's handler, on the API's port. It sees only callers
// who are authenticated, and within their tenant's share of requests and memory.
type Door struct {
	Path    string
	MaxBody sandbox.Bytes
	Serve   func(w http.ResponseWriter, r *http.Request, body []byte)
}

// A Protocol is a door with routes, credentials and a form of errors of its own. Its
// requests have the same ids, deadlines and budgets as any other.
type Protocol interface {
	Claims(r *http.Request) bool
	Authenticate(r *http.Request) (auth.Principal, error)
	// Serve's error goes to Refuse or, once the response has begun, cuts the connection.
	Serve(e *Exchange) error
	Refuse(e *Exchange, err error)
}

// NewWithDoors is [New], with a door that is made from the API that it will call, and a protocol.
func NewWithDoors(services Services, open func(api http.Handler) Door, protocol Protocol) http.Handler {
	a := New(services).(*api)
	door := open(a)
	a.mux.HandleFunc(door.Path, func(_ http.ResponseWriter, r *http.Request) {
		c := callOf(r.Context())
		defer func() { c.releaseBody() }()
		if err := a.readBody(c, door.MaxBody); err != nil {
			c.fail(err)
			return
		}
		door.Serve(doorWriter{c.writer}, r, c.body)
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if protocol.Claims(r) {
			a.serve(w, r, func(c *call) { a.serveProtocol(c, protocol) })
		} else {
			a.ServeHTTP(w, r)
		}
	})
}

// doorWriter gives a door's flushes the deadline that its writes have.
type doorWriter struct{ *responseWriter }

func (w doorWriter) FlushError() error { return w.flush() }

func (w doorWriter) Flush() { _ = w.flush() } // The next write fails too.

// Exchange is one request to a [Protocol], and its context.
type Exchange struct {
	context.Context
	// Request's own Body has a deadline but no limit, and is for what is passed on as it comes.
	Request *http.Request
	Writer  http.ResponseWriter
	// Caller is zero if authentication has failed.
	Caller auth.Principal

	api  *api
	call *call
}

// serveProtocol is [api.dispatch] for a request that the protocol claims.
func (a *api) serveProtocol(c *call, protocol Protocol) {
	e := &Exchange{Context: c, Request: c.request, Writer: doorWriter{c.writer}, api: a, call: c}
	defer e.ReleaseBody()
	var err error
	if c.caller, err = protocol.Authenticate(c.request); err == nil {
		e.Caller = c.caller
		err = a.counted(c, func() error { return protocol.Serve(e) })
	}
	if err != nil && c.writer.status != 0 {
		_ = c.errorReply(err) // Only the log can still learn of it.
		panic(http.ErrAbortHandler)
	} else if err != nil {
		protocol.Refuse(e, err)
	}
}

// Body returns the body, for a handler that holds what it reads. Between two calls of
// [Exchange.ReleaseBody] it gives no more than the limit, and charges that to the tenant.
func (e *Exchange) Body(limit sandbox.Bytes) io.Reader { return e.api.meterBody(e.call, limit) }

// ReadBody reads all of [Exchange.Body].
func (e *Exchange) ReadBody(limit sandbox.Bytes) ([]byte, error) {
	err := e.api.readBody(e.call, limit)
	body := e.call.body
	e.call.body = nil
	return body, err
}

// ReleaseBody says that what was read is no longer held. A handler that lasts long should call it early.
func (e *Exchange) ReleaseBody() { e.call.releaseBody() }

// HoldListing charges the tenant for a reply with so many entries and so much text, until it has been sent.
func (e *Exchange) HoldListing(entries, textBytes int) error {
	return e.call.holdListing(entries, textBytes)
}

// Operation returns what the request's Idempotency-Key stands for, if it has one.
func (e *Exchange) Operation(body []byte) (*idempotency.Operation, error) {
	return e.api.operationOf(e.call, body)
}

// Explain returns an error as the caller may see it, with its status on /v1. It sets
// the headers that go with that, and logs what the caller may not see.
func (e *Exchange) Explain(err error) (status int, public *fault.Error) {
	reply := e.call.errorReply(err)
	public = &fault.Error{Code: reply.Problem.Code, Message: reply.Problem.Message, Details: reply.Problem.Details}
	if public.Code == fault.Internal {
		public.Message += ": " + e.call.id
	}
	return reply.GetStatus(), public
}
