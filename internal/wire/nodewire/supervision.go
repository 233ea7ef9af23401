package nodewire

import (
	"context"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Sandboxes implements [sandbox.Supervision].
func (c *Client) Sandboxes(ctx context.Context) ([]string, error) {
	return call[[]string](ctx, c, sandboxesCall, none{})
}

// Expire implements [sandbox.Supervision].
func (c *Client) Expire(ctx context.Context, handle sandbox.Handle, ifIdleFor time.Duration) (sandbox.Expiry, error) {
	return call[sandbox.Expiry](ctx, c, expireCall, expireRequest{Handle: handle, IfIdleFor: ifIdleFor})
}

// DeleteVolume implements [sandbox.Supervision].
func (c *Client) DeleteVolume(ctx context.Context, volumeID string) error {
	return do(ctx, c, deleteVolumeCall, volumeID)
}

// Audit implements [sandbox.Supervision].
func (c *Client) Audit(ctx context.Context, after sandbox.AuditCursor) (sandbox.AuditPage, error) {
	return call[sandbox.AuditPage](ctx, c, auditCall, after)
}

func (s *server) serveSupervision() {
	serveUnary(s, sandboxesCall, func(ctx context.Context, _ none) ([]string, error) { return s.node.Sandboxes(ctx) })
	serveUnary(s, expireCall, func(ctx context.Context, r expireRequest) (sandbox.Expiry, error) {
		return s.node.Expire(ctx, r.Handle, r.IfIdleFor)
	})
	serveUnary(s, deleteVolumeCall, func(ctx context.Context, volumeID string) (none, error) {
		return none{}, s.node.DeleteVolume(ctx, volumeID)
	})
	serveUnary(s, auditCall, s.node.Audit)
}
