package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const (
	// silenceGrace is how long past its idle timeout a sandbox is kept when its
	// node can't be asked. It is also time enough for every replica to save its activity.
	silenceGrace = time.Minute
	// erasePatience is how long one volume may hold up the others, before it is left for the next pass.
	erasePatience = 5 * time.Second
	// workspaceRetention is how long a persistent workspace outlives its last sandbox.
	workspaceRetention = 30 * 24 * time.Hour
)

// Tend ends a node's sandboxes that are past a limit or their lease, and collects
// its events. Call it every second or so, for each node apart, so that a silent one
// holds up no other.
func (s *Service) Tend(ctx context.Context, nodeID string) error {
	now := store.Now()
	records, err := s.db.DueSandboxes(ctx, nodeID, now, now.Add(-abandonedAfter))
	if err != nil {
		return err
	}
	if err := s.endAllIf(ctx, records, certainlyDue); err != nil {
		return err
	}
	node, err := s.config.Nodes.Client(nodeID)
	if err != nil {
		return err
	}
	if err := s.config.Trail.Collect(ctx, nodeID, node); err != nil {
		return err
	}
	var asking errgroup.Group
	asking.SetLimit(nodeCalls)
	for _, record := range records {
		if due(record, now) == EndIdle {
			asking.Go(func() error { return s.endIfIdle(ctx, node, record) })
		}
	}
	return asking.Wait()
}

// endIfIdle is the one ending that begins at the node, which alone can decide it
// without a race against a command that is just arriving.
func (s *Service) endIfIdle(ctx context.Context, node sandbox.Supervision, record Record) error {
	expiry, err := node.Expire(ctx, handleOf(record), record.IdleTimeout)
	switch {
	case errors.Is(err, sandbox.ErrGone):
		_, err = s.endIf(ctx, record, vanished)
	case err == nil && expiry.Ended:
		_, err = s.endIf(ctx, record, because(EndIdle))
	case err == nil:
		err = s.db.Touch(ctx, store.Now().Add(-expiry.IdleFor), record.ID)
	}
	return err
}

// Erase has a node erase the volumes that have been discarded. Call it as often as
// [Service.Tend], and apart from that: a volume waits for its last sandbox's removal.
func (s *Service) Erase(ctx context.Context, nodeID string) error {
	ids, err := s.db.DiscardedVolumes(ctx, nodeID)
	if err != nil || len(ids) == 0 {
		return err
	}
	node, err := s.config.Nodes.Client(nodeID)
	if err != nil {
		return err
	}
	var erasing errgroup.Group
	erasing.SetLimit(nodeCalls)
	for _, id := range ids {
		erasing.Go(func() error {
			patient, cancel := context.WithTimeout(ctx, erasePatience)
			defer cancel()
			// A sandbox that has ended may hold it until the reaper's next pass, or be slow to go.
			if err := node.DeleteVolume(patient, id); errors.Is(err, sandbox.ErrConflict) || err != nil && patient.Err() != nil {
				return ctx.Err()
			} else if err != nil {
				return err
			}
			return s.db.ForgetVolume(ctx, nodeID, id)
		})
	}
	return erasing.Wait()
}

// endAllIf is [Service.endIf] for many. Every record ends before any node is
// called, so that a silent node keeps no quota.
func (s *Service) endAllIf(ctx context.Context, records []Record, why func(Record) string) error {
	var changes []*Change
	defer func() { s.follow(ctx, changes...) }()
	for _, record := range records {
		if why(record) != "" {
			c, err := s.commit(ctx, itself(record.Tenant), endingIf(ctx, &record, why))
			if err != nil {
				return err
			}
			changes = append(changes, c)
		}
	}
	return nil
}

// Sweep ends what [Service.Tend] could not, because a node is silent or has left
// the fleet, and drops the workspaces that have long been idle. Call it every
// minute or so.
func (s *Service) Sweep(ctx context.Context, now time.Time) error {
	past := now.Add(-silenceGrace)
	records, err := s.db.DueSandboxes(ctx, "", past, past.Add(-abandonedAfter))
	if err != nil {
		return err
	}
	if err := s.endAllIf(ctx, records, func(record Record) string { return due(record, past) }); err != nil {
		return err
	}
	idle, err := s.db.IdleConversations(ctx, now.Add(-workspaceRetention))
	for _, seen := range idle {
		latest := Record{ID: seen.SandboxID, Tenant: seen.Tenant, Owner: seen.Owner, ConversationID: seen.ID}
		err = cmp.Or(err, s.Change(ctx, itself(seen.Tenant), func(c *Change) error {
			// This passes over a conversation that has had a sandbox since.
			return c.editConversation(ctx, latest, func(conversation *store.Conversation) error { return c.dropWorkspace(ctx, conversation, EndIdle) })
		}))
	}
	return err
}

// Shutdown ends the records of a node that is known to have shut down.
func (s *Service) Shutdown(ctx context.Context, nodeID string) error {
	records, err := s.db.SandboxesOnNode(ctx, nodeID, time.Time{})
	return cmp.Or(err, s.endAllIf(ctx, records, because(EndShutdown)))
}
