package telemetry

import (
	"context"
	"net/http"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// RequestIDHeader carries a request's id to its caller, and to the nodes that it reaches.
const RequestIDHeader = "X-Request-Id"

type requestIDKey struct{}

// WithRequestID returns the context of a request that is not traced.
func WithRequestID(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, requestIDKey{}, id)
}

func requestID(ctx context.Context) string {
	id, _ := ctx.Value(requestIDKey{}).(string)
	return id
}

// Begin returns the context of a request, and its span, which continues the trace in the header.
func Begin(ctx context.Context, header http.Header, id, name string) (context.Context, trace.Span) {
	ctx = propagation.TraceContext{}.Extract(WithRequestID(ctx, id), propagation.HeaderCarrier(header))
	return otel.Tracer("glovebox").Start(ctx, name, trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(attribute.String("glovebox.request_id", id)))
}

// Forward has a call carry on the request that ctx is for, if any.
func Forward(ctx context.Context, header http.Header) {
	if id := requestID(ctx); id != "" {
		header.Set(RequestIDHeader, id)
		propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(header))
	}
}

// Note adds a fact to the span of the request that ctx is for.
func Note(ctx context.Context, name, value string) {
	if value != "" {
		trace.SpanFromContext(ctx).SetAttributes(attribute.String("glovebox."+name, value))
	}
}
