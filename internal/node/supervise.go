package node

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/guestlink"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// killConfirmation is how long a guest has to confirm a kill, before the node
// stops the whole sandbox from outside.
const killConfirmation = 2 * time.Second

// throttledKill is how long a guest that runs other jobs gets to confirm under its
// quota. Lifting that at each kill would let them take the host's cores.
const throttledKill = 500 * time.Millisecond

// throttledStart is how long such a guest gets to start a job, before each spell of
// [killConfirmation] without its quota.
const throttledStart = 5 * time.Second

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// answer is the guest's last word on a job.
type answer struct {
	outcome guestlink.Outcome
	err     error
}

// supervise runs a job until its whole process tree has ended. Every deadline
// here is on the node's own clock.
func (s *instance) supervise(g *boot, k killSwitch, job guestlink.Job, output func(sandbox.Stream, []byte), timedOut <-chan time.Time) (guestlink.Outcome, error) {
	// A job that was cancelled while it was being prepared must not start.
	if reason := k.killReason(); reason != "" {
		return guestlink.Outcome{KilledBy: reason}, nil
	}
	defer s.count(&g.running)()
	killing, askGuestToKill := context.WithCancel(context.Background())
	defer askGuestToKill()
	answered := make(chan answer, 1)
	s.lastUsed.Store(g.Link)
	starting, begun := context.WithCancel(context.Background())
	job.Begun = begun
	var hastening sync.WaitGroup
	hastening.Go(func() { s.hastenStart(starting, g) })
	go func() {
		outcome, err := g.Run(killing, job, output)
		begun()
		hastening.Wait()
		answered <- answer{outcome, err}
	}()

	a, ended := s.awaitEnd(k, timedOut, answered)
	if !ended {
		defer s.count(&g.killing)()
		a = s.confirmKill(g, askGuestToKill, answered)
	}

	s.machineMu.Lock()
	defer s.machineMu.Unlock()
	if a.err == nil {
		// The host may have killed one of the sandbox's processes and spared the rest.
		if breach := s.hostBreachLocked(g); breach != "" {
			k.kill(breach)
			a.err = errHostLimit
		}
	}
	reason := k.killReason()
	if a.err != nil {
		if ended := s.ending(); ended != nil && reason == "" {
			reason = ended.reason
		}
		reason, err := s.recoverLocked(g, a.err, reason)
		return guestlink.Outcome{KilledBy: reason}, err
	}
	if reason != "" {
		a.outcome.KilledBy = reason
	}
	return a.outcome, nil
}

// hastenStart lifts the throttle now and then, until starting ends. The guest shares its
// quota with busy processes, and if it misses the deadline for a start the sandbox is lost.
func (s *instance) hastenStart(starting context.Context, g *boot) {
	stillAfter := func(wait time.Duration) bool {
		select {
		case <-starting.Done():
			return false
		case <-time.After(wait):
			return true
		}
	}
	for stillAfter(throttledStart) {
		s.machineMu.Lock()
		alone := g.running == 1
		s.machineMu.Unlock()
		if alone {
			continue
		}
		err := s.lift(g, 1)
		stillAfter(killConfirmation)
		if err = errors.Join(err, s.lift(g, -1)); err != nil {
			s.log.Error("can't set the throttle", "error", err)
			g.Close()
		}
	}
}

// count adds one to a counter of a boot, until the function that it returns is called.
func (s *instance) count(counter *int) (undo func()) {
	add := func(n int) {
		s.machineMu.Lock()
		defer s.machineMu.Unlock()
		*counter += n
	}
	add(1)
	return func() { add(-1) }
}

// awaitEnd returns the guest's answer, or false once the job must be killed.
func (s *instance) awaitEnd(k killSwitch, timedOut <-chan time.Time, answered <-chan answer) (answer, bool) {
	for {
		select {
		case a := <-answered:
			return a, true
		case <-k.killed:
			return answer{}, false
		case <-timedOut:
			k.kill(sandbox.KilledTimeout)
		case <-s.life.Done():
			k.kill(s.ending().reason)
		}
	}
}

func (s *instance) confirmKill(g *boot, askGuestToKill func(), answered <-chan answer) (a answer) {
	s.machineMu.Lock()
	othersGoOn := g.running > g.killing && s.life.Err() == nil
	s.machineMu.Unlock()
	if othersGoOn {
		askGuestToKill()
		select {
		case a = <-answered:
			return a
		case <-time.After(throttledKill):
		}
	}
	// A throttled guest would be slow even to kill.
	throttleErr := s.lift(g, 1)
	askGuestToKill()
	select {
	case a = <-answered:
	case <-time.After(killConfirmation):
		g.Close()
		<-answered
		a.err = errors.New("the kill was not confirmed in time")
	}
	a.err = errors.Join(a.err, throttleErr, s.lift(g, -1))
	return a
}

// lift counts the jobs for which the throttle is off.
func (s *instance) lift(g *boot, jobs int) error {
	s.machineMu.Lock()
	defer s.machineMu.Unlock()
	wasOn := g.lifting == 0
	if g.lifting += jobs; g.lost || !wasOn && g.lifting > 0 {
		return nil
	}
	return s.machine.Throttle(g.lifting == 0)
}
