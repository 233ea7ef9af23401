package node

import (
	"context"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Sandboxes implements [sandbox.Supervision].
func (n *Node) Sandboxes(context.Context) ([]string, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	var ids []string
	for id, s := range n.instances {
		if s.life.Err() == nil {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// Expire implements [sandbox.Supervision].
func (n *Node) Expire(ctx context.Context, handle sandbox.Handle, ifIdleFor time.Duration) (sandbox.Expiry, error) {
	s, err := n.findLive(handle)
	if err != nil {
		return sandbox.Expiry{}, err
	}
	if idleFor, ended := s.activity.endIfIdle(ifIdleFor, s.expire); !ended {
		return sandbox.Expiry{IdleFor: idleFor}, nil
	}
	if err := s.awaitRemoval(ctx); err != nil {
		return sandbox.Expiry{}, err
	}
	return sandbox.Expiry{Ended: true}, nil
}

// Reap is [Node.Destroy] for the node's own reaper, which knows only ids.
func (n *Node) Reap(ctx context.Context, sandboxID string) error {
	n.mu.Lock()
	s := n.instances[sandboxID]
	n.mu.Unlock()
	if s == nil {
		return nil
	}
	if s.ending() == nil {
		n.metrics.orphans.Inc()
	}
	s.end(sandbox.KilledCancelled, "was destroyed because it had no current lease")
	return s.awaitRemoval(ctx)
}

// Audit implements [sandbox.Supervision].
func (n *Node) Audit(_ context.Context, after sandbox.AuditCursor) (sandbox.AuditPage, error) {
	return n.audit.Read(after), nil
}
