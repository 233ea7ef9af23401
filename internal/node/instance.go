package node

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/glovebox-sh/glovebox/egress"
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
	proxy    *egress.Evaluator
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
	if s.removeErr = s.remove(); s.removeErr != nil {
		s.removeLater()
	}
}

func (s *instance) runQueue() {
	for s.life.Err() == nil {
		var guestLost <-chan struct{}
		if s.link != nil {
			guestLost = s.link.Closed()
		}
		select {
		case <-s.commands.ready:
			if e := s.commands.next(); e != nil {
				if command, ok := e.claim(); ok {
					e.finish(s.run(e, command))
				}
			}
		case <-guestLost:
			// Whatever this returns is also what the next call gets.
			_, _ = s.recoverFrom(errors.New("the stream closed"), "")
		case <-s.life.Done():
		}
	}
}
