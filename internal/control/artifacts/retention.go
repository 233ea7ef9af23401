package artifacts

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// Claim makes an artifact last until a conversation of its owner's is deleted. That need not have begun.
func (s *Service) Claim(ctx context.Context, caller auth.Principal, id, conversationID string) (Record, error) {
	if err := cmp.Or(caller.Require(auth.ArtifactWrite), fault.CheckName("conversation_id", conversationID)); err != nil {
		return Record{}, err
	}
	return s.change(ctx, caller.Tenant, id, func(c *change) error {
		switch err := checkVisible(caller, c.Record, id); {
		case err != nil:
			return err
		case c.Origin == artifact.KnowledgeSource:
			return fault.Conflict.Errorf("a %s lasts until it is deleted, and belongs to no conversation; import it without a claim", c.Origin)
		case c.Claimed && c.ConversationID != conversationID:
			return fault.Conflict.Errorf("the conversation %q has claimed this artifact; upload a copy for the other", c.ConversationID)
		case !c.Claimed:
			c.Claimed, c.ConversationID, c.ExpiresAt = true, conversationID, time.Time{}
			c.note(caller, "artifact.claimed", map[string]any{"conversation_id": conversationID})
		}
		return nil
	})
}

// Delete ends an artifact at once. If the store can't remove its bytes now, [Service.Sweep] does.
func (s *Service) Delete(ctx context.Context, caller auth.Principal, id string) error {
	if err := caller.Require(auth.ArtifactWrite); err != nil {
		return err
	}
	h := s.newHold(caller.Tenant, id)
	if err := h.take(ctx, func(c *change) error {
		c.noteDeletion(caller, byRequest)
		return checkVisible(caller, c.Record, id)
	}); err != nil {
		return err
	}
	if err := h.erase(ctx); err != nil {
		s.config.Log.WarnContext(ctx, "a deleted artifact is left to be swept", "tenant", caller.Tenant, "artifact", id, "error", err)
	}
	return nil
}

// Why an artifact is deleted.
const (
	byRequest        = "request"
	byRetention      = "retention"
	withConversation = "conversation"
)

func (c *change) noteDeletion(actor auth.Principal, reason string) {
	c.deletion = reason
	c.note(actor, "artifact.deleted", map[string]any{"reason": reason, "size_bytes": c.SizeBytes})
}

// noteExpiry tells of an expired record's end, unless callers never had it or have been told.
func (c *change) noteExpiry() {
	if c.Stored && c.Claimed {
		c.noteDeletion(auth.Principal{}, withConversation)
	} else if c.Stored {
		c.noteDeletion(auth.Principal{}, byRetention)
	}
}

const (
	parallelRemovals = 4
	// sweepBudget ends a long pass before its caller's deadline would.
	sweepBudget = 10 * time.Second
)

// Sweep deletes some of what has expired, and of what was never finished. Call it
// every few seconds: with nothing to do, it is one indexed query.
func (s *Service) Sweep(ctx context.Context) error {
	records, err := s.config.Store.ExpiredArtifacts(ctx, store.Now())
	if err != nil {
		return err
	}
	starting, cancel := context.WithTimeout(ctx, sweepBudget)
	defer cancel()
	// A failure ends the pass, and moves its record to the back of the queue.
	removals, starting := errgroup.WithContext(starting)
	removals.SetLimit(parallelRemovals)
	for _, record := range records {
		if starting.Err() != nil {
			break
		}
		removals.Go(func() error { return s.removeIfExpired(ctx, record) })
	}
	return removals.Wait()
}

func (s *Service) removeIfExpired(ctx context.Context, record Record) error {
	h := s.newHold(record.Tenant, record.ID)
	err := h.take(ctx, func(c *change) error {
		if !expired(c.Record) {
			return errTaken
		}
		c.noteExpiry()
		return nil
	})
	if errors.Is(err, errTaken) {
		return nil
	} else if err != nil {
		return err
	}
	return h.erase(ctx)
}
