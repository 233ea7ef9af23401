package nodewire

import (
	"context"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Usage implements [sandbox.Meters].
func (c *Client) Usage(ctx context.Context, handle sandbox.Handle) (sandbox.Usage, error) {
	return call[sandbox.Usage](ctx, c, usageCall, handle)
}

// Metrics implements [sandbox.Meters].
func (c *Client) Metrics(ctx context.Context) ([]byte, error) {
	text, err := call[[]byte](ctx, c, metricsCall, none{})
	if len(text) > sandbox.MaxMetricsBytes {
		return nil, sandbox.ErrUnavailable.Errorf("the node sent over %s of metrics", sandbox.Bytes(sandbox.MaxMetricsBytes))
	}
	return text, err
}

func (s *server) serveMeters() {
	serveUnary(s, usageCall, s.node.Usage)
	serveUnary(s, metricsCall, func(ctx context.Context, _ none) ([]byte, error) { return s.node.Metrics(ctx) })
}
