package client

import (
	"context"
	"iter"
	"net/http"
	"time"
)

// Event is an entry of the audit trail.
type Event struct {
	record `json:"-"`

	ID string    `json:"id"`
	At time.Time `json:"at"`
	// Type is such as command.started or egress.
	Type      string `json:"type"`
	SandboxID string `json:"sandbox_id"`
	Owner     string `json:"owner"`
	// Actor is who was authenticated. It is empty for what Glovebox did by itself.
	Actor   string         `json:"actor"`
	Details map[string]any `json:"details"`
}

// EventQuery selects events. The zero value selects all, oldest first.
type EventQuery struct {
	Type string
	// After is the ID of an event, past which to begin.
	After       string
	NewestFirst bool
}

func (q EventQuery) addTo(r request) request {
	if q.NewestFirst {
		r = r.with("order", "newest")
	}
	return r.with("type", q.Type).with("after", q.After)
}

// Events lists the caller's audit trail or, with the scope admin, the tenant's.
func (c *Client) Events(ctx context.Context, query EventQuery) iter.Seq2[*Event, error] {
	return list[Event](ctx, c, query.addTo(newRequest(http.MethodGet, "events")))
}

// Events lists the sandbox's audit trail, egress decisions included.
func (s *Sandbox) Events(ctx context.Context, query EventQuery) iter.Seq2[*Event, error] {
	return list[Event](ctx, s.client, query.addTo(s.request(http.MethodGet, "events")))
}
