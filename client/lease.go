package client

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

// Lease is a worker's hold on a run. Sandboxes that are made under it end when it
// lapses, is released, or is claimed by another worker.
type Lease struct {
	record `json:"-"`

	RunID string `json:"run_id"`
	// Epoch rises with each claim. A call with an older one gets [ErrStaleLease].
	Epoch int64 `json:"lease_epoch"`
	// TTL is how long each renewal lasts.
	TTL       time.Duration `json:"-"`
	ExpiresAt time.Time     `json:"expires_at"`
	Deadline  time.Time     `json:"deadline,omitzero"`
}

func (l *Lease) read(text []byte) error {
	var wire struct {
		Lease

		TTLSeconds int64 `json:"ttl_seconds"`
	}
	err := unmarshal(text, &wire)
	*l = wire.Lease
	l.TTL = time.Duration(wire.TTLSeconds) * time.Second
	return err
}

// LeaseSpec gives the terms of a claim.
type LeaseSpec struct {
	// TTL is rounded up to whole seconds. It is 30 seconds by default, and at most an hour.
	TTL time.Duration
	// Deadline, if set, is when the whole run must be over.
	Deadline time.Time
}

type leaseRequest struct {
	Epoch      int64     `json:"lease_epoch,omitzero"`
	TTLSeconds int64     `json:"ttl_seconds,omitzero"`
	Deadline   time.Time `json:"deadline,omitzero"`
}

// ClaimLease takes a run, whose id the caller chooses, from whoever held it.
func (c *Client) ClaimLease(ctx context.Context, runID string, spec LeaseSpec) (*Lease, error) {
	return fetch[Lease](ctx, c, newRequest(http.MethodPost, "runs", runID, "lease").withJSON(leaseRequest{TTLSeconds: wholeSeconds(spec.TTL), Deadline: spec.Deadline}))
}

// RenewLease makes the lease with that RunID and Epoch last for its TTL from now.
func (c *Client) RenewLease(ctx context.Context, lease *Lease) (*Lease, error) {
	return fetch[Lease](ctx, c, newRequest(http.MethodPut, "runs", lease.RunID, "lease").withJSON(leaseRequest{Epoch: lease.Epoch, TTLSeconds: wholeSeconds(lease.TTL)}))
}

// ReleaseLease gives up the lease with that RunID and Epoch, and destroys its sandboxes.
func (c *Client) ReleaseLease(ctx context.Context, lease *Lease) error {
	return c.perform(ctx, newRequest(http.MethodDelete, "runs", lease.RunID, "lease").with("lease_epoch", strconv.FormatInt(lease.Epoch, 10)))
}

// GetLease returns a run's latest lease, which may have expired.
func (c *Client) GetLease(ctx context.Context, runID string) (*Lease, error) {
	return fetch[Lease](ctx, c, newRequest(http.MethodGet, "runs", runID, "lease"))
}
