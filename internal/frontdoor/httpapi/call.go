package httpapi

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"net/http"
	"path"
	"runtime/debug"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/budget"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/telemetry"
)

// call is one request, and its context.
type call struct {
	context.Context
	id      string
	request *http.Request
	writer  *responseWriter
	log     *slog.Logger

	caller auth.Principal
	// operation is set for a POST.
	operation *idempotency.Operation
	// body is set for a route with a maxBody. releaseBody returns its share of
	// the budget, which a handler that lasts long should do early.
	body        []byte
	releaseBody func()
	// replyMemory lasts until the reply has been sent.
	replyMemory *budget.Claim
}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

// ServeHTTP implements [http.Handler].
func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.serve(w, r, func(c *call) {
		if err := a.dispatch(c); err != nil {
			c.fail(err)
		}
	})
}

// serve gives a request its id, its deadlines and its telemetry.
func (a *api) serve(w http.ResponseWriter, r *http.Request, answer func(*call)) {
	c := &call{id: strings.ToLower(rand.Text()), writer: &responseWriter{ResponseWriter: w}, releaseBody: func() {}}
	ctx, span := begin(r, c.id)
	c.Context, c.log = context.WithValue(ctx, callKey{}, c), a.Log
	c.request = r.WithContext(c.Context)
	body := &patientBody{ReadCloser: r.Body, control: http.NewResponseController(w), ended: r.ContentLength == 0}
	c.request.Body = body
	defer body.abandon()
	w.Header().Set(telemetry.RequestIDHeader, c.id)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	defer func(began time.Time) {
		status := cmp.Or(c.writer.status, http.StatusOK)
		// The server's own log of a panic would be lost among those of failed handshakes.
		if cause := recover(); cause != nil {
			if cause != http.ErrAbortHandler { //nolint:errorlint // It is a panic's value.
				status = http.StatusInternalServerError
				c.log.ErrorContext(c, "a request panicked", "route", c.request.Pattern, "panic", cause, "stack", string(debug.Stack()))
			}
			defer panic(http.ErrAbortHandler)
		}
		a.observe(c, span, status, time.Since(began))
	}(time.Now())
	answer(c)
}

// dispatch authenticates before it routes, so that a route can't be left open by mistake.
func (a *api) dispatch(c *call) (err error) {
	r := c.request
	if r.URL.Path == livePath || r.URL.Path == readyPath {
		return a.serveRoute(c)
	}
	if c.caller, err = a.Authenticator.Authenticate(c, r); err != nil {
		return err
	}
	return a.counted(c, func() error { return a.serveRoute(c) })
}

// counted serves an authenticated request, within its tenant's share of them.
func (a *api) counted(c *call, serve func() error) error {
	claim := a.requests.Claim(c.caller.Tenant)
	if !claim.Take(1) {
		return fault.Unavailable.Errorf("too many requests are under way; try again")
	}
	defer claim.Release()
	c.replyMemory = a.bodies.Claim(c.caller.Tenant)
	defer c.replyMemory.Release()
	// A mux would redirect, and so turn a path with an empty id into that of something else.
	if escaped := c.request.URL.EscapedPath(); escaped != path.Clean(escaped) {
		return fault.NotFound.Errorf("the path %.200q has an empty part, or one of dots; check the ids in it", escaped)
	}
	return serve()
}

func (a *api) serveRoute(c *call) error {
	r := c.request
	if err := spellTool(c); err != nil {
		return err
	}
	if _, pattern := a.mux.Handler(r); pattern != "" {
		a.mux.ServeHTTP(c.writer, r)
		return nil
	}
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		if _, pattern := a.mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "" {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		return fault.NotFound.Errorf("there is no route %.200q; /openapi.json lists them", r.URL.Path)
	}
	c.writer.Header().Set("Allow", strings.Join(allowed, ", "))
	return methodNotAllowed.Errorf("this route doesn't take %.20s; use %s", r.Method, strings.Join(allowed, " or "))
}
