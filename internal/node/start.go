package node

import (
	"context"
	"errors"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/pool"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// admit takes a spare, which has its room already, or else reserves room for a new machine.
func (s *instance) admit() (err error) {
	if err := s.node.admission.checkFreeDisk(); err != nil {
		return err
	}
	if s.poolable() {
		if s.spare = s.node.pool.Take(s.shape()); s.spare != nil {
			s.release = s.spare.Release
			return nil
		}
	}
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

// claimSpareLocked leaves the sandbox without a machine if the spare is of no use.
func (s *instance) claimSpareLocked(ctx context.Context) error {
	claimed, err := s.spare.Claim(ctx, s.spec.EnvironmentID)
	if s.machine = claimed.Machine; claimed.Link != nil {
		s.guest = &boot{Link: claimed.Link}
	}
	if err == nil {
		s.volume, s.poolHit = s.machine.Volume(), claimed.Hit
		// No command is to blame for what the spare ran into.
		if s.hostBreachLocked(s.guest) == "" {
			return nil
		}
		err, s.poolHit = errHostLimit, false
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	s.log.Info("a spare is of no use; booting another", "error", err)
	if s.machine != nil {
		// Remove halts again, and reports what this could.
		_ = s.haltLocked()
		if err := s.machine.Remove(); err != nil {
			return err
		}
	}
	s.machine, s.volume, s.breaches = nil, nil, driver.Breaches{}
	return nil
}

func (s *instance) createLocked(ctx context.Context) error {
	var machine driver.Machine
	err := s.node.makingRoom(ctx, driver.ErrNoRoom, func() (err error) {
		machine, err = s.driver.Create(ctx, driver.Order{
			SandboxID: s.spec.EnvironmentID, Image: s.spec.ImageDigest, Limits: s.spec.Limits, VolumeID: s.spec.VolumeID, Pod: s.spec.Pod,
			Crowded: func() { s.node.pool.Drop(pool.Any) },
		})
		return err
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

// roomPatience is how long a sandbox waits for the room of others that are being removed.
const roomPatience = 10 * time.Second

// makingRoom repeats an attempt that fails for want of room, for as long as some is about to be freed.
func (n *Node) makingRoom(ctx context.Context, full error, attempt func() error) error {
	for deadline := time.Now().Add(roomPatience); ; {
		err := attempt()
		if !errors.Is(err, full) || n.isDraining() {
			return err
		}
		var freed <-chan struct{}
		if leaving := n.leaving(func(s *instance) bool { return closed(s.started) }); len(leaving) > 0 {
			freed = leaving[0].served
		} else if freed = n.pool.GiveWay(); freed == nil {
			// The last may just have gone.
			return attempt()
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return err
		case <-time.After(time.Until(deadline)):
			return err
		}
	}
}
