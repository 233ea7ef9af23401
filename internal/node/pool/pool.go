// Package pool boots machines ahead of the sandboxes that will have them.
//
// A [Spare] has no owner and has run nothing of anyone's. It is taken once, and
// never comes back. The pool learns which shapes to keep, and how many of each,
// from the sandboxes that start. Spares count against the node's capacity, and
// give way to any sandbox that needs the room. Start at [New].
package pool

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const (
	// refillPause keeps a boot out of the way of the first command in the spare that it replaces.
	refillPause = 50 * time.Millisecond
	// reviewInterval is how long spares must go unneeded before the pool keeps fewer.
	reviewInterval = 5 * time.Minute
)

// Config is what a pool is made of.
type Config struct {
	sandbox.Pool
	// Admit reserves the node's capacity for a machine, until release is called.
	Admit func(driver.Footprint) (release func(), err error)
	// Boots is how many spares may be starting at once.
	Boots int
	Log   *slog.Logger
	// RemovalFailed is told of each failure to remove a spare, and how many that one has had.
	RemovalFailed func(err error, failures int)
}

// Pool is safe for concurrent use.
type Pool struct {
	config Config

	mu     sync.Mutex
	closed bool
	stocks map[Shape]*stock
	// leaving holds the spares that have been given up, until they are removed.
	leaving map[*Spare]struct{}
	// Each of these is nil unless it is due.
	refill, review *time.Timer
}

// New returns an empty pool. Call [Pool.Close] to end it.
func New(config Config) *Pool {
	return &Pool{config: config, stocks: map[Shape]*stock{}, leaving: map[*Spare]struct{}{}}
}

// Take returns a spare, which may still be booting, or nil. The caller must call [Spare.Claim].
func (p *Pool) Take(shape Shape) *Spare {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.stocks[shape]
	if s == nil || len(s.spares) == 0 {
		return nil
	}
	spare := s.spares[max(0, slices.IndexFunc(s.spares, (*Spare).hasBooted))]
	s.remove(spare)
	spare.hit = spare.hasBooted()
	close(spare.taken)
	return spare
}

// Started tells the pool of a sandbox that has started, and whether a spare was
// ready for it. So the pool never boots what no sandbox could.
func (p *Pool) Started(shape Shape, hit bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || p.config.Size == 0 {
		return
	}
	if p.stocks[shape] == nil {
		p.stocks[shape] = &stock{shape: shape}
	}
	p.stocks[shape].noteDemand(hit, int(p.config.Size), time.Now())
	p.refillSoonLocked()
	p.reviewLaterLocked()
}

func (p *Pool) refillSoonLocked() { p.schedule(&p.refill, refillPause, p.refillLocked) }

func (p *Pool) reviewLaterLocked() {
	p.schedule(&p.review, min(reviewInterval, time.Duration(p.config.IdleTimeout)), p.reviewLocked)
}

// schedule has work done under the lock, unless it is due already.
func (p *Pool) schedule(timer **time.Timer, after time.Duration, work func()) {
	if *timer != nil || p.closed {
		return
	}
	*timer = time.AfterFunc(after, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		*timer = nil
		work()
	})
}

// refillLocked brings each stock toward its share of the pool.
func (p *Pool) refillLocked() {
	stocks := p.latestFirstLocked()
	shares := divide(int(p.config.Size), stocks)
	var held, booting int
	for i, s := range stocks {
		if shares[i] == 0 || time.Since(s.lastDemand) >= time.Duration(p.config.IdleTimeout) {
			p.dropLocked(s)
			shares[i] = 0
		}
		for len(s.spares) > shares[i] {
			p.retireLocked(s, s.spares[len(s.spares)-1])
		}
		for _, spare := range s.spares {
			if held++; !spare.hasBooted() {
				booting++
			}
		}
	}
	held += len(p.leaving)
	for i, s := range stocks {
		for ; len(s.spares) < shares[i] && held < int(p.config.Size) && booting < p.config.Boots; held, booting = held+1, booting+1 {
			release, err := p.config.Admit(s.shape.Driver.Footprint(s.shape.Limits))
			if err != nil {
				break
			}
			spare := newSpare(p, s.shape, release)
			s.spares = append(s.spares, spare)
			go spare.live()
		}
	}
}

func (p *Pool) latestFirstLocked() []*stock {
	return slices.SortedFunc(maps.Values(p.stocks), func(a, b *stock) int { return b.lastDemand.Compare(a.lastDemand) })
}

func (p *Pool) reviewLocked() {
	for _, s := range p.stocks {
		s.review()
	}
	if p.refillLocked(); len(p.stocks) > 0 {
		p.reviewLaterLocked()
	}
}

func (p *Pool) retireLocked(s *stock, spare *Spare) {
	s.remove(spare)
	p.leaving[spare] = struct{}{}
	spare.end()
}

func (p *Pool) dropLocked(s *stock) {
	for len(s.spares) > 0 {
		p.retireLocked(s, s.spares[0])
	}
	delete(p.stocks, s.shape)
}

// withdraw is for a spare that is no longer of use. It returns false if that has
// been taken. One that has failed is replaced only on new demand.
func (p *Pool) withdraw(spare *Spare, failed bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.stocks[spare.shape]; s != nil && slices.Contains(s.spares, spare) {
		if p.retireLocked(s, spare); failed {
			s.wanted = len(s.spares)
		}
	}
	return !isClosed(spare.taken)
}

// takeBack is for a spare that was taken, and that its sandbox never got.
func (p *Pool) takeBack(spare *Spare) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leaving[spare] = struct{}{}
	if s := p.stocks[spare.shape]; s != nil {
		s.wanted = min(s.wanted, len(s.spares))
	}
}

// moveOn notes that a spare has booted, or has been removed.
func (p *Pool) moveOn(spare *Spare, removed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if removed {
		delete(p.leaving, spare)
	}
	if len(p.stocks) > 0 {
		p.schedule(&p.refill, 0, p.refillLocked)
	}
}

// GiveWay gives up a spare of the shape that has been least in demand, if there is one.
func (p *Pool) GiveWay() {
	p.mu.Lock()
	defer p.mu.Unlock()
	var given bool
	for _, s := range slices.Backward(p.latestFirstLocked()) {
		if !given && len(s.spares) > 0 {
			p.retireLocked(s, s.spares[len(s.spares)-1])
			given = true
		}
		// Or they would take the room again.
		s.wanted = min(s.wanted, len(s.spares))
	}
}

// Leaving returns a channel that is closed when some spare's room should be free,
// or nil if none is being removed.
func (p *Pool) Leaving() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	for spare := range p.leaving {
		if !isClosed(spare.left) {
			return spare.left
		}
	}
	return nil
}

// Drop gives up the shapes that match, until they are in demand again. It doesn't wait.
func (p *Pool) Drop(matches func(Shape) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for shape, s := range p.stocks {
		if matches(shape) {
			p.dropLocked(s)
		}
	}
}

// Close removes every spare that the pool has. Call it after the last [Spare.Claim].
func (p *Pool) Close() error {
	p.mu.Lock()
	p.closed = true
	for _, timer := range []*time.Timer{p.refill, p.review} {
		if timer != nil {
			timer.Stop()
		}
	}
	for _, s := range p.stocks {
		p.dropLocked(s)
	}
	leaving := slices.Collect(maps.Keys(p.leaving))
	p.mu.Unlock()
	var errs []error
	for _, spare := range leaving {
		<-spare.left
		errs = append(errs, spare.remove())
	}
	return errors.Join(errs...)
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
