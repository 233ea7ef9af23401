package node

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/guestlink"
	"github.com/glovebox-sh/glovebox/internal/node/pool"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/spool"
)

// instance is one sandbox. It starts, runs its queue until something ends its
// life, and is then removed.
type instance struct {
	node   *Node
	driver driver.Driver
	spec   sandbox.Spec
	handle sandbox.Handle
	log    *slog.Logger
	// release is nil until it has a share of the capacity.
	release func()
	// spare, if set, was taken from the pool for it.
	spare    *pool.Spare
	syscalls []string

	// life ends with an [*ending] as its cause.
	life    context.Context
	endLife context.CancelCauseFunc

	activity *activity
	audit    *spool.Share

	// started is closed once startErr, volume, volumeReused and poolHit are set.
	started      chan struct{}
	startErr     error
	volume       driver.Volume
	volumeReused bool
	poolHit      bool
	commands     *commandQueue
	processes    *processTable
	contexts     contextTable
	diskGuard    diskGuard
	// stopped is closed when every command and process has ended, and served when the instance's goroutine has.
	stopped, served chan struct{}
	remove          func() error
	// lastUsed is the link through which the latest command ran, which may have closed.
	lastUsed atomic.Pointer[guestlink.Link]

	// busy is the time that commands and cells have run, in nanoseconds.
	busy atomic.Int64
	// rebooted is set until a result has reported it.
	rebooted atomic.Bool
	// proxy is set by the start.
	proxy *egress.Evaluator

	// machineMu is held for each call on the machine.
	machineMu sync.Mutex
	machine   driver.Machine
	// guest is nil while the machine is halted.
	guest *boot
	// breaches is the last reading of the host's counters.
	breaches driver.Breaches

	// The rest belongs to the instance's goroutine, and after it to remove.
	// lockedVolume says that the sandbox has the lock of its persistent volume.
	lockedVolume   bool
	failedRemovals int
	removeErr      error
}

// ending says why a sandbox's life is over.
type ending struct {
	// reason is what a running command gets.
	reason sandbox.KillReason
	// gone is what every later call gets.
	gone error
	// failed says that nobody asked for the end.
	failed bool
}

func (e *ending) Error() string { return e.gone.Error() }

// outcome is what becomes of a command that was accepted, and never started.
func (e *ending) outcome() (result sandbox.Result, err error) {
	if e.failed {
		return result, e.gone
	}
	result.SetKilled(e.reason)
	return result, nil
}

func endingOf(life context.Context) *ending {
	ended, _ := errors.AsType[*ending](context.Cause(life))
	return ended
}

func newInstance(n *Node, spec sandbox.Spec, chosen driver.Driver, syscalls []string) *instance {
	s := &instance{
		node:     n,
		spec:     spec,
		handle:   spec.Handle(time.Now()),
		log:      n.config.Log.With("sandbox", spec.EnvironmentID, "tenant", spec.TenantID),
		driver:   chosen,
		syscalls: syscalls,
		stopped:  make(chan struct{}),
		started:  make(chan struct{}),
		audit:    n.audit.NewShare(spec.EnvironmentID),
		served:   make(chan struct{}),
	}
	s.life, s.endLife = context.WithCancelCause(context.Background())
	// The first user is the start itself.
	s.activity = &activity{life: s.life, users: 1}
	s.processes = newProcessTable(n.results)
	s.commands = newCommandQueue(n.admission, n.results, s.activity)
	s.remove = retryable(s.removeMachine)
	return s
}

// end ends the sandbox's life. The first call decides why.
func (s *instance) end(reason sandbox.KillReason, whatHappened string) {
	s.endLife(&ending{reason: reason, gone: s.goneBecause(whatHappened)})
}

func (s *instance) expire() { s.end(sandbox.KilledExpired, "has expired") }

// fail is end for a sandbox that is no longer sound.
func (s *instance) fail(whatHappened string) {
	s.endLife(&ending{reason: sandbox.KilledCancelled, gone: s.goneBecause(whatHappened), failed: true})
}

func (s *instance) goneBecause(whatHappened string) error {
	return sandbox.ErrGone.Errorf("the sandbox %s %s", s.handle.EnvironmentID, whatHappened)
}

// ending returns nil while the sandbox lives.
func (s *instance) ending() *ending { return endingOf(s.life) }

// gone returns [sandbox.ErrGone] once the sandbox has ended.
func (s *instance) gone() error {
	if ended := s.ending(); ended != nil {
		return ended.gone
	}
	return nil
}

// awaitStart returns nil for a sandbox that has started, and still lives.
func (s *instance) awaitStart(ctx context.Context) error {
	select {
	case <-s.started:
		return s.gone()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// suspectEscape raises the alert, and ends the sandbox.
func (s *instance) suspectEscape(evidence string) error {
	s.log.Error("sandbox escape suspected", "alert", sandbox.ErrEscapeSuspected, "evidence", evidence)
	s.node.metrics.escapes.Inc()
	s.fail("was destroyed because " + evidence)
	return sandbox.ErrEscapeSuspected.Errorf("%s, so the sandbox %s was destroyed", evidence, s.handle.EnvironmentID)
}

func (s *instance) serve() {
	defer close(s.served)
	expiry := time.AfterFunc(time.Until(s.handle.ExpiresAt), s.expire)
	defer expiry.Stop()

	born := time.Now()
	s.startErr = s.start()
	s.node.metrics.countStart(s, time.Since(born))
	if s.startErr == nil {
		s.activity.done()
		close(s.started)
		s.runQueue()
		s.node.metrics.countLife(time.Duration(s.busy.Load()), time.Since(born))
	} else {
		// Whoever waits learns of the failure only once the id is free to try again.
		defer close(s.started)
		s.fail("did not start")
	}
	s.commands.close(s.ending())
	s.processes.close(s.ending())
	close(s.stopped)
	if s.removeErr = s.remove(); s.removeErr != nil {
		s.removeLater()
	}
}

func (s *instance) runQueue() {
	for s.life.Err() == nil {
		var guestLost <-chan struct{}
		g := s.currentBoot()
		if g != nil {
			guestLost = g.Closed()
		}
		select {
		case <-s.commands.ready:
			if e := s.commands.next(); e != nil {
				if command, ok := e.claim(); ok {
					e.finish(s.counted(s.run(e, command)))
				}
			}
		case <-guestLost:
			// Whatever this returns is also what the next call gets.
			_, _ = s.recoverFrom(g, errors.New("the stream closed"), "")
		case <-s.life.Done():
		}
	}
}
