package guest

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// stubLimits blames memory, if anything, on background processes.
type stubLimits struct{ over atomic.Bool }

func (*stubLimits) apply(guestwire.Bundle) error       { return nil }
func (*stubLimits) nextReading(bool) time.Duration     { return backgroundMeterInterval }
func (*stubLimits) refusal() (guestwire.Breach, error) { return "", nil }

func (*stubLimits) held() (_, _ int64, _ error) { return 0, 0, nil }

func (l *stubLimits) breach() (guestwire.Breach, error) { return refusalOf(l.over.Load(), false), nil }

func (*stubLimits) enclose(_ int64, background bool) (enclosure, error) {
	return stubEnclosure{large: background}, nil
}

// stubEnclosure is never empty, and is as slow to say so as on a tight quota.
type stubEnclosure struct {
	enclosure
	large bool
}

func (e stubEnclosure) share(guestwire.Breach) (int64, error) {
	if e.large {
		return 1, nil
	}
	return 0, nil
}

func (stubEnclosure) isEmpty() (bool, error) {
	time.Sleep(2 * lastWordsGrace)
	return false, nil
}

func (stubEnclosure) empty() error { return nil }
func (stubEnclosure) close() error { return nil }

func enter(t *testing.T, m *meter, background *guestwire.Background) (_ *seat, leave func()) {
	s, err := m.enter(guestwire.Request{Background: background})
	if err != nil {
		t.Fatal(err)
	}
	return s, func() {
		if err := m.leave(s); err != nil {
			t.Error(err)
		}
	}
}

func TestShortCommandsDoNotPutOffAReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := &stubLimits{}
		m := &meter{limits: limits}
		hog, leave := enter(t, m, &guestwire.Background{})
		defer leave()
		time.Sleep(2 * meterInterval)
		limits.over.Store(true)
		for range 10 {
			_, leave := enter(t, m, nil)
			time.Sleep(meterInterval / 3)
			leave()
		}
		select {
		case <-hog.condemned:
		default:
			t.Error("the process is still within its limit")
		}
	})
}
