// Package approvals keeps the calls that wait for a person's decision. Start at [New].
//
// Every change reads its record again under a lock on the tenant, and commits with
// its audit event, so an approval is decided once and used once on any number of replicas.
package approvals

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// Config is what the service is made of.
type Config struct {
	Store *store.Store
	// Expiry runs from the request, and Retention from when an approval can no longer be used.
	Expiry, Retention time.Duration
	Webhooks          []*Webhook
	Log               *slog.Logger
}

// Service is safe for concurrent use.
type Service struct {
	config  Config
	db      *store.Store
	purging rate.Sometimes

	// waiting bounds the callers of [Service.Await].
	waiting     context.Context
	stopWaiting context.CancelFunc
	// life bounds the senders, which outlast the pass that began them.
	life    context.Context
	endLife context.CancelFunc
	senders sync.WaitGroup
}

// New returns the service. Its owner must call [Service.Tend] at intervals, and then [Service.Close].
func New(config Config) *Service {
	s := &Service{config: config, db: config.Store, purging: rate.Sometimes{Interval: time.Minute}}
	s.life, s.endLife = context.WithCancel(context.Background())
	s.waiting, s.stopWaiting = context.WithCancel(s.life)
	return s
}

// Close cuts the webhooks under way. Any replica sends them again.
func (s *Service) Close() error {
	s.endLife()
	s.senders.Wait()
	return nil
}

func lockOf(tenant string) string { return "approvals/" + tenant }

// An edit changes a record and returns the event of that, or returns none and leaves it alone.
type edit func(record *store.Approval, now time.Time) (*store.Event, error)

// change edits one of the approvals in a view.
func (s *Service) change(ctx context.Context, in view, id string, edit edit) (approval Approval, err error) {
	err = s.db.Update(ctx, lockOf(in.tenant), func(q store.Queries) error {
		record, err := in.find(ctx, q, id)
		if err != nil {
			return err
		}
		now := store.Now()
		event, err := edit(&record, now)
		if err != nil {
			return err
		}
		if approval = approvalAt(record, now); event == nil {
			return nil
		}
		if err := q.SaveApproval(ctx, record); err != nil {
			return err
		}
		// After any change it is no longer pending, and so no longer news.
		if err := q.DropNotices(ctx, id); err != nil {
			return err
		}
		return q.AppendEvents(ctx, *event)
	})
	if err != nil {
		return Approval{}, err
	}
	return approval, nil
}

// Tend expires approvals, and sends the webhooks that are due. Call it every second or so.
func (s *Service) Tend(ctx context.Context) error {
	err := errors.Join(s.sendDue(ctx), s.expire(ctx))
	s.purging.Do(func() { err = errors.Join(err, s.purge(ctx)) })
	return err
}

func (s *Service) expire(ctx context.Context) error {
	lapsed, err := s.db.LapsedApprovals(ctx, store.Now())
	for _, ref := range lapsed {
		if _, err := s.change(ctx, view{tenant: ref.Tenant}, ref.ID, func(record *store.Approval, now time.Time) (*store.Event, error) {
			if !hasLapsed(*record, now) {
				return nil, nil
			}
			record.State, record.ClosedAt = string(Expired), now
			return new(about(*record, store.Event{Type: "approval.expired"})), nil
		}); err != nil {
			return err
		}
	}
	return err
}

func (s *Service) purge(ctx context.Context) (err error) {
	for more := true; more && err == nil; {
		more, err = s.db.PurgeApprovals(ctx, time.Now().Add(-s.config.Retention))
	}
	return err
}
