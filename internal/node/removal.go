package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/pool"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func (s *instance) removeMachine() error {
	s.machineMu.Lock()
	defer s.machineMu.Unlock()
	if s.machine != nil {
		// Remove halts again, and reports what this could.
		_ = s.haltLocked()
		if err := s.machine.Remove(); err != nil {
			return s.reportFailedRemoval(err)
		}
	}
	s.releaseVolume()
	if s.release != nil {
		s.release()
	}
	s.node.forget(s)
	return nil
}

func (s *instance) reportFailedRemoval(err error) error {
	s.failedRemovals++
	s.node.reportFailedRemoval(s.log, err, s.failedRemovals)
	if errors.Is(err, driver.ErrSurvivor) {
		return s.suspectEscape("a process survived destroy")
	}
	return sandbox.AsError(fmt.Sprintf("removing the sandbox %s", s.handle.EnvironmentID), err)
}

// failuresBeforeAlert is how often a removal fails before the operator is called.
const failuresBeforeAlert = 3

// reportFailedRemoval tells the operator of a machine that has failed to go so many times.
func (n *Node) reportFailedRemoval(log *slog.Logger, err error, failures int) {
	n.metrics.failed.Inc()
	if failures >= failuresBeforeAlert {
		log = log.With("alert", "RemovalFailed")
	}
	log.Error("the sandbox could not be removed", "error", err, "failures", failures)
}

// removeLater keeps trying to remove the sandbox. One that expired, crashed or
// never started has no caller to do that, and would hold its capacity for ever.
func (s *instance) removeLater() {
	time.AfterFunc(driver.RemovalRetryInterval, func() {
		if !s.node.isDraining() && s.remove() != nil {
			s.removeLater()
		}
	})
}

// awaitStop waits until a sandbox that has ended runs nothing, and leaves the
// removal to go on. If that has already failed, it makes another attempt.
func (s *instance) awaitStop(ctx context.Context) error {
	// The id of one that never started is free only after its removal.
	if closed(s.served) || !closed(s.started) {
		return s.awaitRemoval(ctx)
	}
	select {
	case <-s.stopped:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// leaving returns some of the sandboxes that have ended, and are being removed.
func (n *Node) leaving(matches func(*instance) bool) (leaving []*instance) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, s := range n.instances {
		if s.life.Err() != nil && !closed(s.served) && matches(s) {
			leaving = append(leaving, s)
		}
	}
	return leaving
}

// RemoveImage implements [sandbox.Images]. Only a live sandbox stands in its way.
func (n *Node) RemoveImage(ctx context.Context, digest sandbox.Digest) error {
	for _, s := range n.leaving(func(s *instance) bool { return s.spec.ImageDigest == digest }) {
		if err := s.awaitRemoval(ctx); err != nil {
			return err
		}
	}
	if err := n.Images.RemoveImage(ctx, digest); err != nil {
		return err
	}
	n.pool.Drop(func(shape pool.Shape) bool { return shape.Image == digest })
	return nil
}

// awaitRemoval waits for a sandbox that has ended to be removed. If an earlier
// attempt had already failed, it makes another.
func (s *instance) awaitRemoval(ctx context.Context) error {
	select {
	case <-s.served:
		return s.remove()
	default:
	}
	select {
	case <-s.served:
		return s.removeErr
	case <-ctx.Done():
		return ctx.Err()
	}
}

// retryable returns a function that calls f, one call at a time, until f has
// succeeded once.
func retryable(f func() error) func() error {
	var mu sync.Mutex
	var done bool
	return func() error {
		mu.Lock()
		defer mu.Unlock()
		if done {
			return nil
		}
		err := f()
		done = err == nil
		return err
	}
}
