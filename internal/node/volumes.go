package node

import (
	"context"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// A persistent volume has a holder and a lock. The holder is the sandbox that
// was last admitted with it, and turns all others away while it lives. The lock
// belongs to whoever has the volume open: a machine until it has been removed,
// or a deletion.

// volumePatience is how long a deletion waits for a sandbox that is ending.
const volumePatience = time.Minute

// checkVolumeLocked refuses a volume that a live sandbox other than s holds.
func (n *Node) checkVolumeLocked(id string, s *instance) error {
	if holder := n.volumeHolders[id]; holder != nil && holder != s && holder.life.Err() == nil {
		return sandbox.ErrConflict.Errorf("a live sandbox has the volume %s; destroy that sandbox first", id)
	}
	return nil
}

// lockVolume waits for a volume's lock, on behalf of a sandbox or, with nil, a deletion.
func (n *Node) lockVolume(ctx context.Context, id string, s *instance) error {
	for {
		unlocked, err := n.tryLockVolume(id, s)
		if unlocked == nil {
			return err
		}
		select {
		case <-unlocked:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// tryLockVolume returns a channel to wait on if another has the lock.
func (n *Node) tryLockVolume(id string, s *instance) (<-chan struct{}, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.checkVolumeLocked(id, s); err != nil {
		return nil, err
	}
	unlocked := n.volumeLocks[id]
	if unlocked == nil {
		n.volumeLocks[id] = make(chan struct{})
	}
	return unlocked, nil
}

func (n *Node) unlockVolume(id string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	close(n.volumeLocks[id])
	delete(n.volumeLocks, id)
}

// DeleteVolume implements [sandbox.Supervision].
func (n *Node) DeleteVolume(ctx context.Context, volumeID string) error {
	if err := sandbox.ValidateVolumeID(volumeID); err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, volumePatience)
	defer cancel()
	if err := n.lockVolume(waiting, volumeID, nil); err != nil {
		if ctx.Err() == nil && waiting.Err() != nil {
			return sandbox.ErrUnavailable.Errorf("the sandbox that had the volume %s has not been removed yet; try again later", volumeID)
		}
		return err
	}
	defer n.unlockVolume(volumeID)
	for _, d := range n.config.Drivers {
		if err := d.DeleteVolume(volumeID); err != nil {
			n.config.Log.Error("the volume could not be deleted", "volume", volumeID, "error", err)
			return sandbox.AsError("deleting the volume "+volumeID, err)
		}
	}
	return nil
}

// acquireVolume waits until the sandbox may open its persistent volume, if it has one.
func (s *instance) acquireVolume(ctx context.Context) error {
	if s.spec.VolumeID == "" {
		return nil
	}
	err := s.node.lockVolume(ctx, s.spec.VolumeID, s)
	s.lockedVolume = err == nil
	return err
}

// releaseVolume gives up the persistent volume of a machine that has been removed.
func (s *instance) releaseVolume() {
	if !s.lockedVolume {
		return
	}
	defer s.node.unlockVolume(s.spec.VolumeID)
	// Control takes a failed start to another node, and would never delete this one's volume.
	if s.startErr != nil && s.volume != nil && !s.volumeReused {
		if err := s.driver.DeleteVolume(s.spec.VolumeID); err != nil {
			s.log.Error("the volume of a sandbox that never started could not be deleted", "volume", s.spec.VolumeID, "error", err)
		}
	}
}
