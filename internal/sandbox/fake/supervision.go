package fake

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
	for id, b := range n.sandboxes {
		if b.life.Err() == nil {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// Expire implements [sandbox.Supervision].
func (n *Node) Expire(_ context.Context, handle sandbox.Handle, ifIdleFor time.Duration) (sandbox.Expiry, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	b, err := n.findLocked(handle)
	if err != nil {
		return sandbox.Expiry{}, err
	}
	var idleFor time.Duration
	if b.users == 0 {
		idleFor = time.Since(b.lastUsed)
	}
	if idleFor < ifIdleFor {
		return sandbox.Expiry{IdleFor: idleFor}, nil
	}
	b.end(sandbox.KilledExpired)
	return sandbox.Expiry{Ended: true}, nil
}

// Reap is [Node.Destroy] for a reaper, which knows only ids.
func (n *Node) Reap(_ context.Context, sandboxID string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if b := n.sandboxes[sandboxID]; b != nil {
		b.end(sandbox.KilledCancelled)
	}
	return nil
}

// DeleteVolume implements [sandbox.Supervision].
func (n *Node) DeleteVolume(_ context.Context, volumeID string) error {
	if err := sandbox.ValidateVolumeID(volumeID); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.checkVolumeLocked(volumeID); err != nil {
		return err
	}
	delete(n.volumes, volumeID)
	return nil
}

func (n *Node) checkVolumeLocked(id string) error {
	if holder := n.volumes[id]; holder != nil && holder.life.Err() == nil {
		return sandbox.ErrConflict.Errorf("a live sandbox has the volume %s", id)
	}
	return nil
}

// Audit implements [sandbox.Supervision].
func (n *Node) Audit(_ context.Context, after sandbox.AuditCursor) (sandbox.AuditPage, error) {
	return n.audit.Read(after), nil
}
