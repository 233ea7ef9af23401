// Package export is how a program's figures leave it: spans for a collector, and
// the metrics that every program has.
package export

import (
	"context"
	"crypto/rand"
	"log/slog"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/time/rate"

	"github.com/glovebox-sh/glovebox/internal/release"
	"github.com/glovebox-sh/glovebox/internal/telemetry"
)

// flushTimeout is the most that a collector which is down adds to a shutdown.
const flushTimeout = 3 * time.Second

// Traces sends the process's spans to the settings' collector, if they name one, until
// stop is called. A collector that is slow loses spans, and holds up no request.
func Traces(settings telemetry.Traces, program string, log *slog.Logger) (stop func(), _ error) {
	if settings.Endpoint == "" {
		return func() {}, nil
	}
	const path = "/v1/traces"
	exporter, err := otlptrace.New(context.Background(), collector{strings.TrimSuffix(strings.TrimRight(settings.Endpoint, "/"), path) + path})
	if err != nil {
		return nil, err
	}
	share := byChance{trace.TraceIDRatioBased(float64(settings.SamplePercent) / 100)}
	provider := trace.NewTracerProvider(
		trace.WithBatcher(exporter), trace.WithSampler(trace.ParentBased(share, trace.WithRemoteParentSampled(share))),
		trace.WithResource(resource.NewSchemaless(attribute.String("service.name", program), attribute.String("service.version", release.Version()))),
	)
	seldom := rate.Sometimes{Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		seldom.Do(func() { log.Warn("some spans were lost; check telemetry.traces.endpoint", "error", err) })
	}))
	otel.SetTracerProvider(provider)
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}, nil
}

// byChance ignores the trace's id, which a caller could choose so as to be traced every time.
type byChance struct{ trace.Sampler }

func (s byChance) ShouldSample(span trace.SamplingParameters) trace.SamplingResult {
	rand.Read(span.TraceID[:])
	return s.Sampler.ShouldSample(span)
}
