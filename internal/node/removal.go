package node

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// removalRetryInterval is the pause after a removal that failed.
const removalRetryInterval = time.Minute

// failuresBeforeAlert is how often a removal fails before the operator is called.
const failuresBeforeAlert = 3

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
	s.release()
	s.node.forget(s)
	return nil
}

func (s *instance) reportFailedRemoval(err error) error {
	s.failedRemovals++
	log := s.log
	if s.failedRemovals >= failuresBeforeAlert {
		log = log.With("alert", "RemovalFailed")
	}
	log.Error("the sandbox could not be removed", "error", err, "failures", s.failedRemovals)
	if errors.Is(err, driver.ErrSurvivor) {
		return s.suspectEscape("a process survived destroy")
	}
	return sandbox.AsError(fmt.Sprintf("removing the sandbox %s", s.handle.EnvironmentID), err)
}

// removeLater keeps trying to remove the sandbox. One that expired, crashed or
// never started has no caller to do that, and would hold its capacity for ever.
func (s *instance) removeLater() {
	time.AfterFunc(removalRetryInterval, func() {
		if !s.node.isDraining() && s.remove() != nil {
			s.removeLater()
		}
	})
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
