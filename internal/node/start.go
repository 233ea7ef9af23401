package node

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/pool"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// admit takes a spare, which has its room already, or else reserves room for a new machine.
func (s *instance) admit() error {
	if err := s.node.admission.checkFreeDisk(); err != nil {
		return err
	}
	if s.poolable() {
		if s.spare = s.node.pool.Take(s.shape()); s.spare != nil {
			return nil
		}
	}
	return s.reserve()
}

func (s *instance) reserve() (err error) {
	s.release, err = s.node.admission.admit(s.driver.Footprint(s.spec.Limits))
	return err
}

// start gives the sandbox a machine: the spare that it was admitted with, or else a new one.
func (s *instance) start() error {
	s.machineMu.Lock()
	defer s.machineMu.Unlock()
	err := s.withinStartBudget(func(ctx context.Context) (err error) {
		if s.spare != nil {
			if err := s.claimSpareLocked(ctx); err != nil {
				return err
			}
		}
		if s.proxy, err = s.newProxy(s.spec.Egress); err != nil || s.machine != nil {
			return err
		}
		if err := s.acquireVolume(ctx); err != nil {
			return err
		}
		if err := s.createLocked(ctx); err != nil {
			return err
		}
		return s.bootLocked(ctx)
	})
	if err == nil && s.poolable() {
		s.node.pool.Started(s.shape(), s.poolHit)
	}
	return err
}

// poolable is false for a persistent volume, which must be there when its machine boots.
func (s *instance) poolable() bool { return s.spec.VolumeID == "" }

func (s *instance) shape() pool.Shape { return pool.ShapeOf(s.driver, s.spec, s.syscalls) }

// claimSpareLocked leaves the sandbox with only room for a machine if the spare is of no use.
func (s *instance) claimSpareLocked(ctx context.Context) error {
	claimed, err := s.spare.Claim(ctx, s.spec.EnvironmentID)
	if err != nil {
		return cmp.Or(ctx.Err(), s.node.makingRoom(ctx, s.reserve))
	}
	s.machine, s.volume, s.guest = claimed.Machine, claimed.Machine.Volume(), &boot{Link: claimed.Link}
	s.release, s.poolHit = claimed.Release, claimed.Hit
	return nil
}

func (s *instance) createLocked(ctx context.Context) error {
	machine, err := s.driver.Create(ctx, driver.Order{
		SandboxID: s.spec.EnvironmentID, Image: s.spec.ImageDigest, Limits: s.spec.Limits, VolumeID: s.spec.VolumeID, Pod: s.spec.Pod,
	})
	if errors.Is(err, sandbox.ErrNotFound) {
		return sandbox.ErrRejected.Errorf("%s", sandbox.Cause(err))
	} else if err != nil {
		return err
	}
	s.machine, s.volume = machine, machine.Volume()
	s.volumeReused = s.volume.Reused()
	return nil
}

const (
	// roomPatience is how long a sandbox waits for the room of others that are being removed.
	roomPatience = 10 * time.Second
	// slowRemoval is how long it waits for one of them, before it has another spare give way.
	slowRemoval = 250 * time.Millisecond
)

// makingRoom repeats an admission that finds the node full, for as long as some room is about to be freed.
func (n *Node) makingRoom(ctx context.Context, admit func() error) error {
	for deadline, waited := time.Now().Add(roomPatience), false; ; waited = true {
		err := admit()
		if !errors.Is(err, sandbox.ErrUnavailable) || n.isDraining() || time.Now().After(deadline) {
			return err
		}
		freed := n.nextRemoval()
		if freed == nil || waited {
			n.pool.GiveWay()
			freed = cmp.Or(n.pool.Leaving(), freed)
		}
		if freed == nil {
			// The last may just have gone.
			return admit()
		}
		select {
		case <-freed:
		case <-time.After(slowRemoval):
		case <-ctx.Done():
			return err
		}
	}
}

// nextRemoval returns a channel that is closed when some room should be free, or nil if nothing is being removed.
func (n *Node) nextRemoval() <-chan struct{} {
	for _, s := range n.leaving(func(s *instance) bool { return closed(s.started) }) {
		return s.served
	}
	return n.pool.Leaving()
}
