package artifacts

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

const (
	// holdLength is how long the work of a killed process stays in the way.
	holdLength = 20 * time.Second
	// holdTrusted is how much of that its holder relies on. The rest is for clocks
	// that differ, and for a request that is on its way to the store.
	holdTrusted   = 15 * time.Second
	renewInterval = 4 * time.Second
	// tidyTimeout bounds a step that must be taken whatever becomes of its caller.
	tidyTimeout = 10 * time.Second
)

var errHoldLost = fault.Unavailable.Errorf("the service stalled for too long to store the artifact safely; try again")

// hold is the sole right to write or remove one artifact's bytes. Every attempt
// under an id has the same key in the store, so they must take turns.
type hold struct {
	service            *Service
	tenant, id, holder string
	// trustedUntil is set once the hold has been taken.
	trustedUntil atomic.Pointer[time.Time]
}

func (s *Service) newHold(tenant, id string) *hold {
	return &hold{service: s, tenant: tenant, id: id, holder: rand.Text()}
}

// take hides a record and holds it, unless edit refuses.
func (h *hold) take(ctx context.Context, edit func(*change) error) error {
	var until time.Time
	_, err := h.service.change(ctx, h.tenant, h.id, func(c *change) error {
		err := edit(c)
		until = time.Now().Add(holdTrusted)
		c.Stored, c.Holder, c.ExpiresAt = false, h.holder, store.Now().Add(holdLength)
		return err
	})
	if err == nil {
		h.trustedUntil.Store(&until)
	}
	return err
}

// renew extends the hold, if nobody has taken it over.
func (h *hold) renew(ctx context.Context) error { return h.take(ctx, h.check) }

func (h *hold) check(c *change) error {
	if c.Holder != h.holder {
		return errHoldLost
	}
	return nil
}

// end gives up the hold, and leaves the record as edit has it.
func (h *hold) end(ctx context.Context, edit func(*change)) (Record, error) {
	ctx, cancel := tidying(ctx)
	defer cancel()
	return h.service.change(ctx, h.tenant, h.id, func(c *change) error {
		err := h.check(c)
		c.Holder, c.ExpiresAt = "", store.Now()
		edit(c)
		return err
	})
}

func (h *hold) timeLeft() time.Duration { return time.Until(*h.trustedUntil.Load()) }

// keep renews the hold until stop is called. The context ends if that fails for
// so long that somebody else might take it.
func (h *hold) keep(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		lapse := time.AfterFunc(h.timeLeft(), func() { cancel(errHoldLost) })
		defer lapse.Stop()
		for ticks := time.Tick(renewInterval); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			if err := h.renew(ctx); err == nil {
				lapse.Reset(h.timeLeft())
			} else if errors.Is(err, errHoldLost) {
				cancel(err)
			}
		}
	})
	return ctx, func() { cancel(nil); renewing.Wait() }
}

// erase removes the bytes and then the record. If the store fails, the record is left to be swept.
func (h *hold) erase(ctx context.Context) error {
	removing, cancel := context.WithTimeout(ctx, min(h.timeLeft(), tidyTimeout))
	defer cancel()
	err := removing.Err()
	if err == nil {
		err = h.service.config.Objects.Delete(removing, h.tenant, h.id)
	}
	_, endErr := h.end(ctx, func(c *change) {
		if err == nil {
			c.Record = Record{}
		}
	})
	return errors.Join(err, endErr)
}

func tidying(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
}
