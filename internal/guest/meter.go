package guest

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// meter holds all that runs in the sandbox to its one set of limits. When they are
// passed, it condemns the enclosure with the largest share, and spares the rest.
type meter struct {
	mu     sync.Mutex
	limits limits
	serial int64
	seats  []*seat
	timer  *time.Timer
	// due is the time of the next reading.
	due time.Time
	// ready, unless nil, is an enclosure that has been made ahead, under the limits of readyFor.
	ready    enclosure
	readyFor guestwire.Bundle
}

// seat is one enclosure's place on the meter.
type seat struct {
	enclosure
	background bool
	// condemned is closed once verdict is set.
	condemned chan struct{}
	verdict   verdict
}

// verdict is a breach, or else the failure of a reading.
type verdict struct {
	breach guestwire.Breach
	err    error
}

func (s *seat) condemn(v verdict) {
	if s.verdict == (verdict{}) {
		s.verdict = v
		close(s.condemned)
	}
}

func (m *meter) enter(request guestwire.Request) (*seat, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := &seat{background: request.Background != nil, condemned: make(chan struct{})}
	var err error
	if s.enclosure, err = m.takeEnclosure(request.Bundle, s.background); err != nil {
		return nil, err
	}
	// Only ever sooner, or a stream of short commands would put the next reading off for ever.
	if len(m.seats) == 0 || !s.background && time.Until(m.due) > meterInterval {
		m.readIn(meterInterval)
	}
	m.seats = append(m.seats, s)
	return s, nil
}

func (m *meter) takeEnclosure(bundle guestwire.Bundle, background bool) (enclosure, error) {
	if ready := m.ready; ready != nil {
		if bundle.MemoryBytes != m.readyFor.MemoryBytes || bundle.PIDsMax != m.readyFor.PIDsMax {
			return nil, errOtherLimits
		}
		m.ready = nil
		return ready, nil
	}
	if len(m.seats) == 0 {
		if err := m.limits.apply(bundle); err != nil {
			return nil, err
		}
	}
	m.serial++
	return m.limits.enclose(m.serial, background)
}

// anticipate makes the next enclosure while nothing runs, and nobody waits. It is
// for limits whose enclosures are all alike. The next job meets any error again.
func (m *meter) anticipate(bundle guestwire.Bundle) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.seats) > 0 || m.ready != nil {
		return
	}
	if next, err := m.takeEnclosure(bundle, false); err == nil {
		m.ready, m.readyFor = next, bundle
	}
}

// leave kills every process of the seat, and returns once they are gone.
func (m *meter) leave(s *seat) error {
	err := s.empty()
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.seats) > 1 {
		// What it ran into since the last reading is nobody else's doing, and the next would not find it.
		breach, refusalErr := m.limits.refusal()
		if !m.awaitsDeath() && (breach != guestwire.BreachPIDs || s.remembers(breach)) {
			m.blame(verdict{breach: breach})
		}
		err = cmp.Or(err, refusalErr)
	}
	if m.seats = slices.DeleteFunc(m.seats, func(other *seat) bool { return other == s }); len(m.seats) == 0 {
		m.timer.Stop()
	}
	return cmp.Or(err, s.close())
}

func (m *meter) readIn(delay time.Duration) {
	if m.due = time.Now().Add(delay); m.timer == nil {
		m.timer = time.AfterFunc(delay, m.read)
	} else {
		m.timer.Reset(delay)
	}
}

func (m *meter) read() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.seats) == 0 {
		return
	}
	if !m.awaitsDeath() {
		breach, err := m.limits.breach()
		m.blame(verdict{breach, err})
	}
	if m.awaitsDeath() {
		m.readIn(meterInterval)
	} else {
		m.readIn(m.limits.nextReading(!slices.ContainsFunc(m.seats, func(s *seat) bool { return !s.background })))
	}
}

// spares takes a reading now, and reports whether the seat has come through.
func (m *meter) spares(s *seat) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if slices.Contains(m.seats, s) && !m.awaitsDeath() {
		breach, err := m.limits.breach()
		m.blame(verdict{breach, err})
	}
	return s.verdict == verdict{}
}

// awaitsDeath reports whether a reading would still count what has been condemned.
func (m *meter) awaitsDeath() bool {
	return slices.ContainsFunc(m.seats, func(s *seat) bool { return s.verdict != verdict{} })
}

func (m *meter) blame(v verdict) {
	if v == (verdict{}) {
		return
	}
	largest, most := m.seats[0], int64(-1)
	for i := 0; v.err == nil && len(m.seats) > 1 && i < len(m.seats); i++ {
		var share int64
		if share, v.err = m.seats[i].share(v.breach); share >= most {
			largest, most = m.seats[i], share
		}
	}
	if v.err == nil {
		largest.condemn(v)
		return
	}
	// Nothing may run unmetered.
	for _, s := range m.seats {
		s.condemn(verdict{err: fmt.Errorf("metering: %w", v.err)})
	}
}

// settle returns the verdict on a seat whose program has just exited. A refusal
// often ends a program before the next reading, and then it may have no share left
// to be known by. If so, one that has failed takes the blame.
func (m *meter) settle(s *seat, failed bool) verdict {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.awaitsDeath() {
		breach, err := m.limits.refusal()
		if v := (verdict{breach, err}); breach != "" && failed && !s.remembers(breach) {
			s.condemn(v)
		} else {
			m.blame(v)
		}
	}
	return s.verdict
}
