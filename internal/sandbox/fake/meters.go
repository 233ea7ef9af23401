package fake

import (
	"context"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Usage implements [sandbox.Meters]. What runs nothing uses nothing.
func (n *Node) Usage(_ context.Context, handle sandbox.Handle) (sandbox.Usage, error) {
	return sandbox.Usage{At: time.Now()}, n.ifLive(handle, nil)
}

// Metrics implements [sandbox.Meters]. It has none.
func (*Node) Metrics(context.Context) ([]byte, error) { return nil, nil }
