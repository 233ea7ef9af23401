package node

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/guestlink"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

var errHostLimit = errors.New("a limit of the host was hit")

// boot is one life of a machine's guest, which the running command and every
// process share. All but its link is under the instance's machineMu.
type boot struct {
	*guestlink.Link
	// running counts the jobs, killing those that are being killed, and lifting those for which the throttle is off.
	running, killing, lifting int
	// breach is the host limit that has been hit, if any.
	breach sandbox.KillReason
	// lost is set once it has halted, with what that means for a job that was running.
	lost   bool
	reason sandbox.KillReason
	err    error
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

func (s *instance) bootLocked(ctx context.Context) error {
	stream, err := s.machine.Boot(ctx)
	if err != nil {
		return errors.Join(s.stopLocked(), err)
	}
	link, err := guestlink.Open(ctx, stream, s.syscalls)
	if err != nil {
		return errors.Join(s.stopLocked(), driver.ErrDiedStarting, err)
	}
	s.guest = &boot{Link: link}
	if err := s.machine.Throttle(true); err != nil {
		return errors.Join(s.stopLocked(), err)
	}
	// No command is to blame for what this boot, or a failed one, ran into.
	s.hostBreachLocked(&boot{})
	return nil
}

// currentBoot returns nil while the machine is halted.
func (s *instance) currentBoot() *boot {
	s.machineMu.Lock()
	defer s.machineMu.Unlock()
	return s.guest
}

// revive makes sure that a sound guest is running, for a job to start in.
func (s *instance) revive() (*boot, error) {
	s.machineMu.Lock()
	defer s.machineMu.Unlock()
	if g := s.guest; g != nil {
		// A limit that was hit while the sandbox was idle is not this job's doing.
		breach := s.hostBreachLocked(g)
		if breach == "" {
			return g, nil
		}
		if _, err := s.recoverLocked(g, errHostLimit, breach); err != nil {
			return nil, err
		}
	}
	if err := s.gone(); err != nil {
		return nil, err
	}
	if err := s.withinStartBudget(s.bootLocked); err != nil {
		return nil, err
	}
	s.rebooted.Store(true)
	// So that the instance's goroutine watches the new guest.
	s.commands.signal()
	return s.guest, nil
}

// stopLocked halts the machine, which can boot again only if nothing survived.
func (s *instance) stopLocked() error {
	if err := s.haltLocked(); err != nil {
		return s.suspectEscape("a process survived being stopped")
	}
	return nil
}

// haltLocked stops the machine from outside.
func (s *instance) haltLocked() error {
	lastWords, err := s.machine.Halt()
	if s.guest != nil {
		s.guest.Close()
		s.guest = nil
	}
	if lastWords != "" {
		s.log.Warn("the runtime has stopped", "output", lastWords)
	}
	return err
}

// recoverFrom deals with a guest that has died, broken the protocol or ignored
// a kill. If a limit or the node's own kill explains that, it returns the
// reason, and the next job boots the machine again, if that can be done.
// Otherwise the sandbox has crashed, and is gone. Of all the jobs that lose one
// guest, the first to call decides for the rest.
func (s *instance) recoverFrom(g *boot, fault error, killing sandbox.KillReason) (sandbox.KillReason, error) {
	s.machineMu.Lock()
	defer s.machineMu.Unlock()
	return s.recoverLocked(g, fault, killing)
}

func (s *instance) recoverLocked(g *boot, fault error, killing sandbox.KillReason) (sandbox.KillReason, error) {
	if !g.lost {
		s.log.Warn("the guest was lost", "error", fault)
		if g.err = s.stopLocked(); g.err == nil {
			g.reason, g.err = s.explainLossLocked(g, killing)
		}
		g.lost = true
	}
	if g.err != nil {
		return "", g.err
	}
	return cmp.Or(killing, g.reason), nil
}

// explainLossLocked returns the reason for a job that was not itself being killed.
func (s *instance) explainLossLocked(g *boot, killing sandbox.KillReason) (sandbox.KillReason, error) {
	reason := s.hostBreachLocked(g)
	if reason == "" && killing == "" && g.killing == 0 {
		s.fail("has crashed")
		return "", s.gone()
	}
	if reason = cmp.Or(reason, sandbox.KilledCancelled); !s.machine.Reboots() {
		s.fail("had to be stopped from outside, for " + string(cmp.Or(killing, reason)))
	}
	return reason, nil
}

// hostBreachLocked names the host limit that was hit during a boot, if any.
func (s *instance) hostBreachLocked(g *boot) sandbox.KillReason {
	if g.breach != "" || g.lost {
		return g.breach
	}
	now, err := s.machine.Breaches()
	if err != nil {
		s.log.Error("can't read the host's counters", "error", err)
		return ""
	}
	switch {
	case now.OOMKills > s.breaches.OOMKills:
		g.breach = sandbox.KilledMemory
	case now.RefusedForks > s.breaches.RefusedForks:
		g.breach = sandbox.KilledPIDs
	}
	s.breaches = now
	return g.breach
}
