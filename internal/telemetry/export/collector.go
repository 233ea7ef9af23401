package export

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// collector is OTLP over HTTP, without retries. OpenTelemetry's own client links all of
// gRPC, which would add 10 MB to each program and milliseconds to each `glovebox run`.
type collector struct{ url string }

func (collector) Start(context.Context) error { return nil }

func (collector) Stop(context.Context) error { return nil }

func (c collector) UploadTraces(ctx context.Context, spans []*otlp.ResourceSpans) error {
	// On the wire, this message is the same as an export request.
	body, err := proto.Marshal(&otlp.TracesData{ResourceSpans: spans})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-protobuf")
	// Not a client, which would follow a redirect to wherever it led.
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // Only so that the connection can be used again.
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the collector answered %d", response.StatusCode)
	}
	return nil
}
