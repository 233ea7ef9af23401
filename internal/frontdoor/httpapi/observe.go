package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/glovebox-sh/glovebox/internal/telemetry"
)

// requestMetrics go by a route's pattern, never by its path, which holds what callers chose.
type requestMetrics struct {
	answers   *prometheus.CounterVec
	durations *prometheus.HistogramVec
}

func newRequestMetrics(registry prometheus.Registerer) requestMetrics {
	with := promauto.With(registry)
	return requestMetrics{
		answers: with.NewCounterVec(prometheus.CounterOpts{Name: "glovebox_http_requests_total", Help: "Requests that have ended."}, []string{"route", "status"}),
		durations: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "glovebox_http_request_duration_seconds", Help: "From a request's header to the end of its answer.",
			Buckets: []float64{.0025, .01, .025, .1, .25, 1, 2.5, 10, 60},
		}, []string{"route"}),
	}
}

// begin returns a request's context. What monitors ask every few seconds is not traced.
func begin(r *http.Request, id string) (context.Context, trace.Span) {
	if path := r.URL.Path; path == livePath || path == readyPath || path == metricsPath {
		return telemetry.WithRequestID(r.Context(), id), trace.SpanFromContext(context.Background())
	}
	return telemetry.Begin(r.Context(), r.Header, id, "request")
}

// observe gives a request that has ended its line in the log, its figures and its span.
func (a *api) observe(c *call, span trace.Span, status int, took time.Duration) {
	route := cmp.Or(c.request.Pattern, "none")
	c.log.DebugContext(c, "request", "method", c.request.Method, "route", route, "status", status, "tenant", c.caller.Tenant, "owner", c.caller.Owner, "duration", took)
	a.metrics.answers.WithLabelValues(route, strconv.Itoa(status)).Inc()
	a.metrics.durations.WithLabelValues(route).Observe(took.Seconds())
	span.SetName(route)
	span.SetAttributes(attribute.Int("http.response.status_code", status), attribute.String("glovebox.tenant", c.caller.Tenant))
	if status >= http.StatusInternalServerError {
		span.SetStatus(codes.Error, "")
	}
	span.End()
}
