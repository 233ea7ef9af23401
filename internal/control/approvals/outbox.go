package approvals

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

const (
	// sendersPerWebhook are its own, so that a slow one holds up no other.
	sendersPerWebhook = 8
	sendTimeout       = 15 * time.Second
	// claimTime is how long a notice is left to the replica that took it, which may have died.
	claimTime   = 2 * sendTimeout
	maxAttempts = 8
)

// pauseAfter is 1 s, 4 s, 16 s and so on: an hour and a half in all.
func pauseAfter(attempts int64) time.Duration { return time.Second << (2 * (attempts - 1)) }

// sendDue claims the notices that are due, and starts a sender for each.
func (s *Service) sendDue(ctx context.Context) error {
	if len(s.config.Webhooks) == 0 {
		return nil
	}
	due, err := s.db.DueNotices(ctx, store.Now(), sendersPerWebhook)
	for _, notice := range due {
		// One that this replica doesn't know is another's, or goes when its approval does.
		if i := slices.IndexFunc(s.config.Webhooks, func(w *Webhook) bool { return w.id == notice.Webhook }); i >= 0 {
			s.start(s.config.Webhooks[i], notice)
		}
	}
	return err
}

func (s *Service) start(webhook *Webhook, notice store.Notice) {
	select {
	case webhook.sending <- struct{}{}:
	default:
		return
	}
	s.senders.Go(func() {
		defer func() { <-webhook.sending }()
		ctx, cancel := context.WithTimeout(s.life, claimTime)
		defer cancel()
		if err := s.send(ctx, webhook, notice); err != nil && s.life.Err() == nil {
			s.config.Log.Error("a webhook's attempt could not be recorded, and will be made again", "webhook", webhook.host, "approval", notice.ApprovalID, "error", err)
		}
	})
}

// send makes one attempt, unless another sender has claimed it, and records the outcome.
func (s *Service) send(ctx context.Context, webhook *Webhook, due store.Notice) error {
	notice := due
	notice.Attempts, notice.DueAt = due.Attempts+1, store.Now().Add(claimTime)
	if won, err := s.db.MoveNotice(ctx, due, notice.Attempts, notice.DueAt); !won {
		return err
	}
	record, err := s.db.Approval(ctx, notice.ApprovalID)
	if err != nil {
		return err
	}
	// The settings may have changed since it was queued.
	if stateAt(record, store.Now()) != Pending || !webhook.serves(record.Tenant) {
		return s.db.DropNotice(ctx, notice)
	}
	body, err := message(record)
	if err != nil {
		return err
	}
	attempt, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	status, failure := webhook.post(attempt, idempotency.Derive(record.ID, webhook.id), body)

	delivered := status/100 == 2
	again := !delivered && notice.Attempts < maxAttempts
	details := map[string]any{"host": webhook.host, "attempt": notice.Attempts, "will_retry": again}
	details["outcome"], details["reason"] = outcomeOf(status, failure)
	if failure == nil {
		details["status"] = status
	}
	if !delivered && s.life.Err() == nil {
		s.config.Log.Warn("a webhook was not delivered", "webhook", webhook.host, "approval", record.ID, "attempt", notice.Attempts, "will_retry", again, "status", status, "error", failure)
	}
	return s.db.Update(ctx, lockOf(record.Tenant), func(q store.Queries) (err error) {
		if again {
			_, err = q.MoveNotice(ctx, notice, notice.Attempts, store.Now().Add(pauseAfter(notice.Attempts)))
		} else {
			err = q.DropNotice(ctx, notice)
		}
		if err != nil {
			return err
		}
		return q.AppendEvents(ctx, about(record, store.Event{Type: "approval.webhook", Details: details}))
	})
}

// outcomeOf puts an attempt in words that a tenant may read: the error itself can name the operator's addresses.
func outcomeOf(status int, err error) (outcome, reason string) {
	if stopped, ok := errors.AsType[*egress.Error](err); ok {
		return string(stopped.Decision.Outcome), string(stopped.Decision.Reason)
	}
	switch {
	case err != nil:
		return "failed", "no_response"
	case status/100 != 2:
		return "failed", "bad_status"
	}
	return "delivered", ""
}
