package node

import (
	"context"
	"errors"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/guestlink"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

var errHostLimit = errors.New("a limit of the host was hit")

func (s *instance) start() error {
	return s.withinStartBudget(func(ctx context.Context) (err error) {
		if s.syscalls, err = s.spec.Filter.Allowed(); err != nil {
			return err
		}
		if s.proxy, err = s.newProxy(s.spec.Egress); err != nil {
			return err
		}
		if err := s.acquireVolume(ctx); err != nil {
			return err
		}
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
		return s.boot(ctx)
	})
}

// withinStartBudget runs a step of starting, and returns its error as it may
// cross the port.
func (s *instance) withinStartBudget(step func(context.Context) error) error {
	budget := time.Duration(s.spec.Limits.StartBudgetSeconds) * time.Second
	ctx, cancel := context.WithTimeout(s.life, budget)
	defer cancel()
	err := step(ctx)
	if err == nil {
		return nil
	}
	if errors.Is(err, sandbox.ErrEscapeSuspected) {
		return sandbox.AsError("starting the sandbox", err)
	}
	if gone := s.gone(); gone != nil {
		return gone
	}
	s.log.Error("the sandbox did not start", "error", err)
	// A driver may know why, and have spent the rest of the budget on cleaning up.
	_, explained := errors.AsType[*sandbox.Error](err)
	if ctx.Err() != nil && (!explained || errors.Is(err, driver.ErrDiedStarting)) {
		return sandbox.ErrUnavailable.Errorf("the sandbox did not start within %s; try again, or raise start_budget_seconds", budget)
	}
	return sandbox.AsError("starting the sandbox", err)
}

func (s *instance) boot(ctx context.Context) error {
	stream, err := s.machine.Boot(ctx)
	if err != nil {
		return errors.Join(s.stop(), err)
	}
	if s.link, err = guestlink.Open(ctx, stream); err != nil {
		return errors.Join(s.stop(), driver.ErrDiedStarting, err)
	}
	if err := s.machine.Throttle(true); err != nil {
		return errors.Join(s.stop(), err)
	}
	// No command is to blame for what this boot, or a failed one, ran into.
	s.hostBreach()
	return nil
}

// revive makes sure that a sound guest is running, for a command to start in.
func (s *instance) revive() error {
	if s.link != nil {
		// A limit that was hit while the sandbox was idle is not this command's doing.
		breach := s.hostBreach()
		if breach == "" {
			return nil
		}
		if _, err := s.recoverFrom(errHostLimit, breach); err != nil {
			return err
		}
	}
	if err := s.gone(); err != nil {
		return err
	}
	if err := s.withinStartBudget(s.boot); err != nil {
		return err
	}
	s.rebooted = true
	return nil
}

// stop halts the machine, which can boot again only if nothing survived.
func (s *instance) stop() error {
	if err := s.halt(); err != nil {
		return s.suspectEscape("a process survived being stopped")
	}
	return nil
}

// halt stops the machine from outside.
func (s *instance) halt() error {
	lastWords, err := s.machine.Halt()
	if s.link != nil {
		s.link.Close()
		s.link = nil
	}
	if lastWords != "" {
		s.log.Warn("the runtime has stopped", "output", lastWords)
	}
	return err
}

// recoverFrom deals with a guest that has died, broken the protocol or ignored
// a kill. If a limit or the node's own kill explains that, it returns the
// reason, and the next command boots the machine again, if that can be done.
// Otherwise the sandbox has crashed, and is gone.
func (s *instance) recoverFrom(fault error, killing sandbox.KillReason) (sandbox.KillReason, error) {
	s.log.Warn("the guest was lost", "error", fault)
	if err := s.stop(); err != nil {
		return "", err
	}
	if killing == "" {
		killing = s.hostBreach()
	}
	if killing == "" {
		s.fail("has crashed")
		return "", s.gone()
	}
	if !s.machine.Reboots() {
		s.fail("had to be stopped from outside, for " + string(killing))
	}
	return killing, nil
}

// hostBreach names the host limit that was hit since the last call, if any.
func (s *instance) hostBreach() sandbox.KillReason {
	now, err := s.machine.Breaches()
	if err != nil {
		s.log.Error("can't read the host's counters", "error", err)
		return ""
	}
	before := s.breaches
	s.breaches = now
	switch {
	case now.OOMKills > before.OOMKills:
		return sandbox.KilledMemory
	case now.RefusedForks > before.RefusedForks:
		return sandbox.KilledPIDs
	}
	return ""
}
