package nodewire

import (
	"context"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"go.opentelemetry.io/otel/codes"

	"github.com/glovebox-sh/glovebox/internal/telemetry"
)

// forwarding has each call carry the id and the trace of the request that it is made for.
type forwarding struct{ connect.HTTPClient }

func (f forwarding) Do(request *http.Request) (*http.Response, error) {
	telemetry.Forward(request.Context(), request.Header)
	return f.HTTPClient.Do(request)
}

// tracing is the node's side of that.
type tracing struct{}

func (tracing) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

func (tracing) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (response connect.AnyResponse, err error) {
		ctx, end := beginCall(ctx, request.Spec(), request.Header())
		defer func() { end(err) }()
		return next(ctx, request)
	}
}

func (tracing) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) (err error) {
		ctx, end := beginCall(ctx, conn.Spec(), conn.RequestHeader())
		defer func() { end(err) }()
		return next(ctx, conn)
	}
}

func beginCall(ctx context.Context, spec connect.Spec, header http.Header) (_ context.Context, end func(error)) {
	// Control's chores have no id, and would bury the traces that matter.
	id := header.Get(telemetry.RequestIDHeader)
	if id == "" {
		return ctx, func(error) {}
	}
	// Nor has a scrape a span of control's, for ours to go beneath.
	if header.Get("traceparent") == "" {
		return telemetry.WithRequestID(ctx, id), func(error) {}
	}
	ctx, span := telemetry.Begin(ctx, header, id, strings.TrimPrefix(spec.Procedure, "/"))
	return ctx, func(err error) {
		// Only the code, since a message may quote a tenant's paths.
		if err != nil {
			span.SetStatus(codes.Error, connect.CodeOf(err).String())
		}
		span.End()
	}
}
