package pool

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/node/guestlink"
)

// bootPatience is far beyond a start budget, since a spare gets only the time that nobody else wants.
const bootPatience = 5 * time.Minute

var errDied = errors.New("the guest died while it waited")

// Spare is a machine with a goroutine of its own, which boots it, and removes it
// unless it is taken.
type Spare struct {
	pool    *Pool
	shape   Shape
	release func()
	life    context.Context
	end     context.CancelFunc

	// booted is closed once machine, link and err are set. Either of the first two may be nil after an error.
	booted  chan struct{}
	machine driver.Machine
	link    *guestlink.Link
	err     error

	// left is closed after the first attempt to remove it.
	taken, left chan struct{}
	// hit says that it had booted when it was taken.
	hit bool
	// verdict yields the error of Claim.
	verdict chan error

	removing sync.Mutex
	removed  bool
	failures int
}

func newSpare(p *Pool, shape Shape, release func()) *Spare {
	s := &Spare{
		pool: p, shape: shape, release: release,
		booted: make(chan struct{}), taken: make(chan struct{}), left: make(chan struct{}), verdict: make(chan error, 1),
	}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

func (s *Spare) hasBooted() bool { return isClosed(s.booted) }

func (s *Spare) live() {
	s.err = s.boot()
	close(s.booted)
	failure := s.err
	if failure == nil {
		s.pool.moveOn(s, false)
		failure = s.wait()
	}
	if s.life.Err() != nil {
		failure = nil
	}
	if !s.pool.withdraw(s, failure != nil) {
		if failure = <-s.verdict; failure == nil {
			return
		}
	}
	if failure != nil && !errors.Is(failure, driver.ErrNoRoom) && !errors.Is(failure, context.Canceled) {
		s.pool.config.Log.Warn("a spare was lost", "image", s.shape.Image, "error", failure)
	}
	defer close(s.left)
	s.keepRemoving()
}

func (s *Spare) boot() (err error) {
	ctx, cancel := context.WithTimeout(s.life, bootPatience)
	defer cancel()
	if s.machine, err = s.shape.Driver.Create(ctx, driver.Order{
		SandboxID: "spare-" + strings.ToLower(rand.Text()), Image: s.shape.Image, Limits: s.shape.Limits, Pod: s.shape.Pod,
		Standby: bootPatience + time.Duration(s.pool.config.IdleTimeout),
	}); err != nil {
		return err
	}
	hurried := make(chan error)
	go func() {
		select {
		case <-s.taken:
		case <-ctx.Done():
		}
		hurried <- s.machine.Hurry()
	}()
	err = s.startGuest(ctx)
	cancel()
	if err := cmp.Or(err, <-hurried); err != nil {
		return err
	}
	return s.machine.Throttle(true)
}

func (s *Spare) startGuest(ctx context.Context) error {
	stream, err := s.machine.Boot(ctx)
	if err != nil {
		return err
	}
	syscalls := strings.Fields(s.shape.syscalls)
	if s.link, err = guestlink.Open(ctx, stream, syscalls); err != nil || isClosed(s.taken) {
		return err
	}
	return s.link.Rehearse(ctx, s.shape.Limits, syscalls)
}

// wait returns when the spare has been taken or given up, or has grown old.
func (s *Spare) wait() error {
	select {
	case <-s.link.Closed():
		return errDied
	case <-s.taken:
	case <-s.life.Done():
	case <-time.After(time.Duration(s.pool.config.IdleTimeout)):
	}
	return nil
}

// Claimed is what a sandbox gets from a spare.
type Claimed struct {
	Machine driver.Machine
	Link    *guestlink.Link
	// Release gives back its share of the capacity.
	Release func()
	// Hit says that there was no boot to wait for.
	Hit bool
}

// Claim makes a spare that was taken a sandbox's, once it has booted. Ending ctx
// ends the boot. After an error the spare is the pool's again, to remove.
func (s *Spare) Claim(ctx context.Context, sandboxID string) (Claimed, error) {
	defer s.end()
	defer context.AfterFunc(ctx, s.end)()
	<-s.booted
	err := s.assign(ctx, sandboxID)
	if err != nil {
		s.pool.takeBack(s)
		s.verdict <- err
		return Claimed{}, err
	}
	close(s.verdict)
	return Claimed{Machine: s.machine, Link: s.link, Release: s.release, Hit: s.hit}, nil
}

func (s *Spare) assign(ctx context.Context, sandboxID string) error {
	if s.err != nil {
		return s.err
	} else if isClosed(s.link.Closed()) {
		return errDied
	}
	// It would be taken for the first command's doing.
	if breaches, err := s.machine.Breaches(); err != nil || breaches != (driver.Breaches{}) {
		return cmp.Or(err, errors.New("it has hit a limit of the host"))
	}
	return s.machine.Assign(ctx, sandboxID)
}

func (s *Spare) keepRemoving() {
	if s.remove() != nil {
		time.AfterFunc(driver.RemovalRetryInterval, s.keepRemoving)
	}
}

// remove may be called again. The spare counts against the capacity until it succeeds.
func (s *Spare) remove() error {
	s.removing.Lock()
	defer s.removing.Unlock()
	if s.removed {
		return nil
	}
	if s.machine != nil {
		// Remove halts again, and reports what this could.
		if lastWords, _ := s.machine.Halt(); lastWords != "" {
			s.pool.config.Log.Warn("a spare's runtime has stopped", "output", lastWords)
		}
		if s.link != nil {
			s.link.Close()
		}
		if err := s.machine.Remove(); err != nil {
			s.failures++
			s.pool.config.RemovalFailed(err, s.failures)
			return err
		}
	}
	s.removed = true
	s.release()
	s.pool.moveOn(s, true)
	return nil
}
