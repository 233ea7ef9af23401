package sandboxes

import (
	"cmp"
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Change is a transaction on one tenant's sandboxes, conversations and runs. It
// gathers what must follow from it: its events, and the work for the nodes.
type Change struct {
	store.Queries
	// actor is zero for what Glovebox does by itself.
	actor  auth.Principal
	events []store.Event
	ended  []Record
}

type volume struct{ nodeID, id string }

// Change commits what edit does, and then has the nodes follow. If one of them
// can't now, its reaper and [Service.Tend] see to it later.
func (s *Service) Change(ctx context.Context, caller auth.Principal, edit func(*Change) error) error {
	c, err := s.commit(ctx, caller, edit)
	if err == nil {
		s.follow(ctx, c)
	}
	return err
}

// itself is the caller of what Glovebox does, unasked, to a tenant's records.
func itself(tenant string) auth.Principal { return auth.Principal{Tenant: tenant} }

func (s *Service) commit(ctx context.Context, caller auth.Principal, edit func(*Change) error) (*Change, error) {
	c := &Change{actor: caller}
	return c, s.db.Update(ctx, store.SandboxLock(caller.Tenant), func(q store.Queries) error {
		c.Queries = q
		if err := edit(c); err != nil {
			return err
		}
		return q.AppendEvents(ctx, c.events...)
	})
}

// nodeCalls is how many sandboxes are stopped at once.
const nodeCalls = 16

func (s *Service) follow(ctx context.Context, changes ...*Change) {
	ctx, cancel := cleanup(ctx)
	defer cancel()
	var stopping errgroup.Group
	stopping.SetLimit(nodeCalls)
	for _, c := range changes {
		for _, record := range c.ended {
			stopping.Go(func() error { return s.stop(ctx, record) })
		}
	}
	if err := stopping.Wait(); err != nil {
		s.config.Log.WarnContext(ctx, "a node has yet to remove what has ended", "error", err)
	}
}

func (s *Service) stop(ctx context.Context, record Record) error {
	node, err := s.config.Nodes.Client(record.NodeID)
	switch {
	case err != nil || record.EndReason == EndShutdown:
	case record.EndReason == EndExpired:
		if _, err = node.Expire(ctx, handleOf(record), 0); errors.Is(err, sandbox.ErrGone) {
			return nil
		}
	default:
		err = node.Destroy(ctx, handleOf(record))
	}
	return err
}

// Note adds an event that belongs to no one sandbox.
func (c *Change) Note(eventType string, details map[string]any) {
	c.events = append(c.events, c.actor.Event(eventType, details))
}

func (c *Change) noteOf(record Record, eventType string, details map[string]any) {
	c.events = append(c.events, eventBy(c.actor, record, eventType, details))
}

// EndRun ends the live sandboxes of one of the caller's runs.
func (c *Change) EndRun(ctx context.Context, runID, reason string) error {
	records, err := c.SandboxesOfRun(ctx, c.actor.Tenant, c.actor.Owner, runID)
	for i := 0; err == nil && i < len(records); i++ {
		err = c.end(ctx, &records[i], reason)
	}
	return err
}

// end ends a record that was read in this change, unless it has ended already.
func (c *Change) end(ctx context.Context, record *Record, reason string) error {
	if record.State == store.Ended {
		return nil
	}
	started := record.State == store.Running
	record.State, record.EndReason, record.EndedAt = store.Ended, reason, store.Now()
	c.ended = append(c.ended, *record)
	c.noteOf(*record, "sandbox.ended", map[string]any{"reason": reason})
	if err := c.SaveSandbox(ctx, *record); err != nil {
		return err
	}
	if record.VolumeIsNew {
		if err := c.discard(ctx, volume{record.NodeID, record.VolumeID}); err != nil {
			return err
		}
	}
	return c.editConversation(ctx, *record, func(conversation *store.Conversation) error {
		conversation.IdleSince = record.EndedAt
		if started && record.VolumeID != "" {
			conversation.Reset = worseReset(conversation.Reset, ResetProcesses)
		} else if started {
			conversation.Reset = ResetWorkspace
		}
		return nil
	})
}

// editConversation changes the conversation of which a sandbox is the latest, if there is one.
func (c *Change) editConversation(ctx context.Context, record Record, edit func(*store.Conversation) error) error {
	if record.ConversationID == "" {
		return nil
	}
	conversation, err := c.Conversation(ctx, record.Tenant, record.Owner, record.ConversationID)
	if errors.Is(err, store.ErrNoRecord) || err == nil && conversation.SandboxID != record.ID {
		return nil
	} else if err != nil {
		return err
	}
	if err := edit(&conversation); err != nil {
		return err
	}
	return c.SaveConversation(ctx, conversation)
}

// dropWorkspace discards a conversation's persistent volume, if it has one.
func (c *Change) dropWorkspace(ctx context.Context, conversation *store.Conversation, reason string) error {
	if conversation.VolumeID == "" {
		return nil
	}
	v := volume{conversation.NodeID, conversation.VolumeID}
	conversation.NodeID, conversation.VolumeID, conversation.Reset = "", "", ResetWorkspace
	c.noteOf(Record{ID: conversation.SandboxID, Tenant: conversation.Tenant, Owner: conversation.Owner},
		"workspace.deleted", map[string]any{"conversation_id": conversation.ID, "reason": reason})
	return c.discard(ctx, v)
}

// discard leaves a volume for [Service.Erase].
func (c *Change) discard(ctx context.Context, v volume) error {
	return c.DiscardVolume(ctx, v.nodeID, v.id)
}

// endIf reads a record again under its lock, and ends it if why then gives a
// reason. It returns the record as it now is.
func (s *Service) endIf(ctx context.Context, record Record, why func(Record) string) (Record, error) {
	err := s.Change(ctx, itself(record.Tenant), endingIf(ctx, &record, why))
	return record, err
}

func endingIf(ctx context.Context, record *Record, why func(Record) string) func(*Change) error {
	return func(c *Change) (err error) {
		if *record, err = c.Sandbox(ctx, record.ID); err != nil {
			return err
		}
		if reason := why(*record); reason != "" {
			return c.end(ctx, record, reason)
		}
		return nil
	}
}

func because(reason string) func(Record) string {
	return func(Record) string { return reason }
}

// vanished is why a sandbox that its node no longer has has ended.
func vanished(record Record) string { return cmp.Or(due(record, store.Now()), EndLost) }
