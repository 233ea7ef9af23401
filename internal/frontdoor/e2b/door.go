// Package e2b is the front door for programs that use E2B's SDKs. It answers for
// E2B's API and for the two servers that E2B runs in each sandbox, by calls on
// control's services, and holds no rule of its own. Start at [New].
package e2b

import (
	"cmp"
	"context"
	"net/http"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/catalog"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/frontdoor/httpapi"
)

// Services is control, as this front door uses it.
type Services struct {
	Authenticator auth.Authenticator
	Tokens        *auth.SandboxTokens
	Catalog       *catalog.Catalog
	Sandboxes     *sandboxes.Service
}

type door struct {
	Services
	mux *http.ServeMux
}

// New returns the door, for [httpapi.NewWithDoors].
func New(services Services) httpapi.Protocol {
	d := &door{Services: services, mux: http.NewServeMux()}
	d.addSandboxRoutes()
	d.addListRoutes()
	d.addProcessRoutes()
	d.addFilesystemRoutes()
	d.addInterpreterRoutes()
	d.addUnsupportedRoutes()
	return d
}

// route is one pattern's handler.
type route struct {
	authenticate func(*http.Request) (auth.Principal, error)
	// scope, if set, is checked before the request is read. The service checks it again.
	scope  auth.Scope
	serve  func(*call) error
	refuse func(*call, error)
}

// call is one request, and its context.
type call struct {
	*httpapi.Exchange
	// address is the sandbox of the caller's token, if it came with one.
	address sandboxes.Address
}

type callKey struct{}

func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

// ServeHTTP does nothing: passing through the mux only gives a request its path's values.
func (route) ServeHTTP(http.ResponseWriter, *http.Request) {}

// handleAPI adds a route of E2B's API, which takes the same credentials as /v1.
func (d *door) handleAPI(pattern string, scope auth.Scope, serve func(*call) error) {
	d.mux.Handle(pattern, route{authenticate: d.byKey, scope: scope, serve: serve, refuse: refuseAsAPI})
}

// handleSandbox adds a plain HTTP route of a sandbox's, which takes its token.
func (d *door) handleSandbox(pattern string, scope auth.Scope, serve func(*call) error) {
	d.mux.Handle(pattern, route{authenticate: d.byToken, scope: scope, serve: serve, refuse: refuseAsSandbox})
}

func (d *door) routeOf(r *http.Request) (route, bool) {
	handler, _ := d.mux.Handler(r)
	found, ok := handler.(route)
	return found, ok
}

// Claims implements [httpapi.Protocol].
func (d *door) Claims(r *http.Request) bool {
	_, ok := d.routeOf(r)
	return ok
}

// Authenticate implements [httpapi.Protocol].
func (d *door) Authenticate(r *http.Request) (auth.Principal, error) {
	found, _ := d.routeOf(r)
	return found.authenticate(r)
}

// Serve implements [httpapi.Protocol].
func (d *door) Serve(e *httpapi.Exchange) error {
	found, _ := d.routeOf(e.Request)
	d.mux.ServeHTTP(e.Writer, e.Request)
	if found.scope != "" {
		if err := e.Caller.Require(found.scope); err != nil {
			return err
		}
	}
	return found.serve(&call{Exchange: e, address: sandboxes.Address{SandboxID: e.Caller.SandboxID}})
}

// Refuse implements [httpapi.Protocol].
func (d *door) Refuse(e *httpapi.Exchange, err error) {
	found, _ := d.routeOf(e.Request)
	found.refuse(&call{Exchange: e}, err)
}

func (d *door) byKey(r *http.Request) (auth.Principal, error) {
	return d.Authenticator.Authenticate(r.Context(), r)
}

// The ports of the two servers that E2B runs in a sandbox. Nothing listens on them in ours.
const (
	envdPort        = "49983"
	interpreterPort = "49999"
)

// byToken takes either of the SDKs' two tokens, which are the same one here.
func (d *door) byToken(r *http.Request) (auth.Principal, error) {
	caller, err := d.Tokens.Authenticate(r, cmp.Or(r.Header.Get("X-Access-Token"), r.Header.Get("E2B-Traffic-Access-Token")))
	switch id, port := r.Header.Get("E2b-Sandbox-Id"), r.Header.Get("E2b-Sandbox-Port"); {
	case err != nil:
		return auth.Principal{}, err
	case id != "" && id != caller.SandboxID:
		return auth.Principal{}, fault.Unauthenticated.Errorf("the access token is another sandbox's; connect to this one for its own")
	case port != "" && port != envdPort && port != interpreterPort:
		return auth.Principal{}, unsupported("reaching a sandbox's ports from outside", "call the server from a command in the sandbox")
	}
	return caller, nil
}

// checkUser refuses every user but the one that a sandbox has.
func checkUser(name string) error {
	if name != "" && name != "user" {
		return unsupported("the user "+quoted(name), `all runs as the sandbox's one unprivileged user, so leave user out, or give "user"`)
	}
	return nil
}

// respond answers with JSON.
func (c *call) respond(status int, body any) error {
	c.Writer.Header().Set("Content-Type", "application/json")
	c.Writer.WriteHeader(status)
	_ = jsonform.Write(c.Writer, body) // Only a client that has left fails to get it.
	return nil
}

// respondEmpty answers that there is nothing to say.
func (c *call) respondEmpty() error {
	c.Writer.WriteHeader(http.StatusNoContent)
	return nil
}

const maxJSONBytes = 1 << 20

// readJSON reads the body strictly, so that no option is passed over in silence.
func (c *call) readJSON(into any) error {
	body, err := c.ReadBody(maxJSONBytes)
	if err != nil {
		return err
	}
	return jsonform.Read(body, into)
}
