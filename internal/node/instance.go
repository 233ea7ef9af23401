package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/guestlink"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// instance is one sandbox. It starts, runs its queue until something ends its
// life, and is then removed.
type instance struct {
	node    *Node
	spec    sandbox.Spec
	handle  sandbox.Handle
	log     *slog.Logger
	release func()

	// life ends with an [*ending] as its cause.
	life    context.Context
	endLife context.CancelCauseFunc

	// started is closed once startErr and volume are set.
	started  chan struct{}
	startErr error
	volume   driver.Volume
	commands *commandQueue
	// served is closed when the instance's goroutine has finished.
	served chan struct{}
	remove func() error

	// The rest belongs to that goroutine, and after it to remove.
	machine  driver.Machine
	syscalls []string
	// link is nil while the machine is halted.
	link *guestlink.Link
	// breaches is the last reading of the host's counters.
	breaches driver.Breaches
	// rebooted is set until a result has reported it.
	rebooted  bool
	removeErr error
}

// ending says why a sandbox's life is over.
type ending struct {
	// reason is what a running command gets.
	reason sandbox.KillReason
	// gone is what every later call gets.
	gone error
}

func (e *ending) Error() string { return e.gone.Error() }

func newInstance(n *Node, spec sandbox.Spec, release func()) *instance {
	s := &instance{
		node:     n,
		spec:     spec,
		handle:   spec.Handle(time.Now()),
		log:      n.config.Log.With("sandbox", spec.EnvironmentID, "tenant", spec.TenantID),
		release:  release,
		started:  make(chan struct{}),
		commands: newCommandQueue(n.admission, n.results),
		served:   make(chan struct{}),
	}
	s.life, s.endLife = context.WithCancelCause(context.Background())
	s.remove = retryable(s.removeMachine)
	return s
}

// end ends the sandbox's life. The first call decides why.
func (s *instance) end(reason sandbox.KillReason, whatHappened string) {
	s.endLife(&ending{reason: reason, gone: sandbox.ErrGone.Errorf("the sandbox %s %s", s.handle.EnvironmentID, whatHappened)})
}

// ending returns nil while the sandbox lives.
func (s *instance) ending() *ending {
	ended, _ := errors.AsType[*ending](context.Cause(s.life))
	return ended
}

// gone returns [sandbox.ErrGone] once the sandbox has ended.
func (s *instance) gone() error {
	if ended := s.ending(); ended != nil {
		return ended.gone
	}
	return nil
}

// suspectEscape raises the alert, and ends the sandbox.
func (s *instance) suspectEscape(evidence string) error {
	s.log.Error("sandbox escape suspected", "alert", sandbox.ErrEscapeSuspected, "evidence", evidence)
	s.end(sandbox.KilledCancelled, "was destroyed because "+evidence)
	return sandbox.ErrEscapeSuspected.Errorf("%s, so the sandbox %s was destroyed", evidence, s.handle.EnvironmentID)
}

func (s *instance) serve() {
	defer close(s.served)
	expiry := time.AfterFunc(time.Until(s.handle.ExpiresAt), func() { s.end(sandbox.KilledExpired, "has expired") })
	defer expiry.Stop()

	if s.startErr = s.start(); s.startErr == nil {
		close(s.started)
		s.runQueue()
	} else {
		// Whoever waits learns of the failure only once the id is free to try again.
		defer close(s.started)
		s.end(sandbox.KilledCancelled, "did not start")
	}
	s.commands.close(s.gone())
	s.removeErr = s.remove()
}

func (s *instance) runQueue() {
	for s.life.Err() == nil {
		var guestLost <-chan struct{}
		if s.link != nil {
			guestLost = s.link.Closed()
		}
		select {
		case e := <-s.commands.waiting:
			if command, ok := e.claim(); ok {
				e.finish(s.run(e, command))
			}
		case <-guestLost:
			// Whatever this returns is also what the next call gets.
			_, _ = s.recoverFrom(errors.New("the stream closed"), "")
		case <-s.life.Done():
		}
	}
}

func (s *instance) start() error {
	return s.withinStartBudget(func(ctx context.Context) (err error) {
		if s.syscalls, err = s.spec.Filter.Allowed(); err != nil {
			return err
		}
		machine, err := s.node.config.Driver.Create(ctx, s.spec.ImageDigest, s.spec.Limits)
		if errors.Is(err, sandbox.ErrNotFound) {
			return sandbox.ErrRejected.Errorf("%s", sandbox.Cause(err))
		} else if err != nil {
			return err
		}
		s.machine, s.volume = machine, machine.Volume()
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
	if gone := s.gone(); gone != nil {
		return gone
	}
	s.log.Error("the sandbox did not start", "error", err)
	if ctx.Err() != nil {
		return sandbox.ErrUnavailable.Errorf("the sandbox did not start within %s; try again, or raise start_budget_seconds", budget)
	}
	return sandbox.AsError("starting the sandbox", err)
}

func (s *instance) boot(ctx context.Context) error {
	stream, err := s.machine.Boot(ctx)
	if err != nil {
		return err
	}
	if s.link, err = guestlink.Open(ctx, stream); err != nil {
		return errors.Join(sandbox.ErrUnavailable.Errorf("the sandbox's kernel stopped while it was starting; the node's log says why"), err, s.halt())
	}
	if err := s.machine.Throttle(true); err != nil {
		return errors.Join(err, s.halt())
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
// reason, and the next command boots the machine again. Otherwise the sandbox
// has crashed, and is gone.
func (s *instance) recoverFrom(fault error, killing sandbox.KillReason) (sandbox.KillReason, error) {
	s.log.Warn("the guest was lost", "error", fault)
	if err := s.halt(); err != nil {
		return "", s.suspectEscape("a process survived being stopped")
	}
	// Reading always, so that this breach can't be blamed on a later command.
	if breach := s.hostBreach(); killing == "" {
		killing = breach
	}
	if killing == "" {
		s.end(sandbox.KilledCancelled, "has crashed")
		return "", s.gone()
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

func (s *instance) removeMachine() error {
	if s.machine != nil {
		// Remove halts again, and reports what this could.
		_ = s.halt()
		if err := s.machine.Remove(); errors.Is(err, driver.ErrSurvivor) {
			return s.suspectEscape("a process survived destroy")
		} else if err != nil {
			s.log.Error("the sandbox could not be removed", "error", err)
			return sandbox.AsError(fmt.Sprintf("removing the sandbox %s", s.handle.EnvironmentID), err)
		}
	}
	s.release()
	s.node.forget(s)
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
