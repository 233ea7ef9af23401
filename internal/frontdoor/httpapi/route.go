package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/jsonform"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// route describes one operation.
type route struct {
	// pattern is as for [http.ServeMux]: "GET /v1/keys/{id}".
	pattern string
	// id names the operation in the OpenAPI document, and so in generated clients.
	id      string
	summary string
	// scope is checked before the request is read. The service checks it again.
	scope auth.Scope
	// status is that of a success. Zero means 200, or 204 without a body.
	status int

	// maxBody, if set, has the body read whole into [call.body]. For JSON it
	// defaults to [defaultMaxBody]. Otherwise the handler may stream it.
	maxBody sandbox.Bytes
	// invalid, if set, is the class of a field that is unknown or of the wrong type.
	invalid fault.Code
	// secretReply keeps the reply from being stored under an Idempotency-Key.
	secretReply bool
	// sameBody, if set, reads a streamed body, and says whether a stored reply was for one like it.
	sameBody func(c *call, stored string) (bool, error)
	// document adds what the handler's types don't say.
	document func(*huma.Operation)
}

// reply is the output of a handler that sets no header.
type reply[T any] struct{ Body T }

func replyWith[T any](body T, err error) (*reply[T], error) { return &reply[T]{Body: body}, err }

// nothing is the parameters, or the output, of a handler that has none.
type nothing struct{}

// handle adds a route. P holds its parameters and O its output, as huma has them.
func handle[P, O any](a *api, r route, handler func(*call, *P) (*O, error)) {
	method, path, _ := strings.Cut(r.pattern, " ")
	operation := huma.Operation{
		Method: method, Path: path, OperationID: r.id, Summary: r.summary, DefaultStatus: r.status,
		Middlewares: huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) {
			c := callOf(ctx.Context())
			if err := a.admit(c, r, ctx.Operation(), func() { next(humago.NewContext(ctx.Operation(), c.request, c.writer)) }); err != nil {
				c.fail(err)
			}
		}},
	}
	huma.Register(a.huma, operation, func(ctx context.Context, parameters *P) (*O, error) {
		c := callOf(ctx)
		output, err := handler(c, parameters)
		if err != nil {
			return nil, c.errorReply(err)
		}
		return output, nil
	})
	a.describe(r, method, path)
}

// handleJSON is [handle] for a route whose body is a B. An empty body is {}.
func handleJSON[P, B, O any](a *api, r route, handler func(*call, *P, B) (*O, error)) {
	if r.maxBody == 0 {
		r.maxBody = defaultMaxBody
	}
	rest := r.document
	r.document = func(operation *huma.Operation) {
		operation.RequestBody = &huma.RequestBody{Content: map[string]*huma.MediaType{jsonType: {Schema: a.schemaOf(reflect.TypeFor[B]())}}}
		if rest != nil {
			rest(operation)
		}
	}
	handle(a, r, func(c *call, parameters *P) (*O, error) {
		var body B
		if err := jsonform.Read(c.body, &body); err != nil {
			refusal := c.public(err)
			if refusal.Code == fault.Invalid {
				refusal.Code = cmp.Or(r.invalid, fault.Invalid)
			}
			return nil, refusal
		}
		c.body = nil
		return handler(c, parameters, body)
	})
}

// admit takes a request through the steps that every route shares, and then calls next.
func (a *api) admit(c *call, r route, operation *huma.Operation, next func()) error {
	if r.scope != "" {
		if err := c.caller.Require(r.scope); err != nil {
			return err
		}
	}
	if err := checkParameters(c.request, operation.Parameters); err != nil {
		return err
	}
	if r.maxBody > 0 {
		defer func() { c.releaseBody() }()
		if err := a.readBody(c, r.maxBody); err != nil {
			return err
		}
	}
	if c.request.Method == http.MethodPost {
		return a.idempotently(c, r, operation, next)
	}
	next()
	return nil
}

// streamed returns the output of a handler that writes its own response. If
// respond fails after that has begun, the connection is cut, so that the client
// can't take a part for the whole.
func streamed(c *call, respond func() error) (*huma.StreamResponse, error) {
	return &huma.StreamResponse{Body: func(huma.Context) {
		if err := respond(); err != nil {
			c.fail(err)
		}
	}}, nil
}
