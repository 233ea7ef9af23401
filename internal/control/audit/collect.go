package audit

import (
	"context"
	"errors"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// The types of event that come from a node.
const (
	Egress          = "egress"
	ProcessFinished = "process.finished"
	// Gap says that some of a sandbox's events are, or may be, missing.
	Gap = "audit.gap"
)

// maxPages keeps a busy node from holding up one collection for ever. It is more than a spool holds.
const maxPages = 100

// Collect copies a node's new events into the trail. Replicas may do so at once:
// the cursor moves in the same transaction, so each event is copied once.
func (t *Trail) Collect(ctx context.Context, nodeID string, node sandbox.Supervision) error {
	for range maxPages {
		cursor, err := t.db.SpoolCursor(ctx, nodeID)
		if err != nil && !errors.Is(err, store.ErrNoRecord) {
			return err
		}
		asked := store.Now()
		page, err := node.Audit(ctx, cursor.AuditCursor)
		if err != nil || page.Next == cursor.AuditCursor {
			return err
		}
		events, err := t.eventsOf(ctx, nodeID, page, cursor.MovedAt)
		if err != nil {
			return err
		}
		var moved bool
		if err := t.db.Update(ctx, eventsLock, func(q store.Queries) error {
			if moved, err = q.MoveSpoolCursor(ctx, nodeID, cursor.AuditCursor, page.Next, asked); !moved {
				return err
			}
			return q.AppendEvents(ctx, events...)
		}); err != nil || moved && len(page.Events) < sandbox.MaxAuditEvents {
			return err
		}
	}
	return nil
}

func (t *Trail) eventsOf(ctx context.Context, nodeID string, page sandbox.AuditPage, since time.Time) (events []store.Event, err error) {
	if page.Gap {
		if events, err = t.gaps(ctx, nodeID, since); err != nil {
			return nil, err
		}
	}
	records := map[string]store.Sandbox{}
	for _, event := range page.Events {
		record, known := records[event.SandboxID]
		if !known {
			if record, err = t.db.Sandbox(ctx, event.SandboxID); err != nil && !errors.Is(err, store.ErrNoRecord) {
				return nil, err
			}
			records[event.SandboxID] = record
		}
		// A node speaks only for its own sandboxes.
		if record.NodeID == nodeID {
			events = append(events, eventOf(record, event))
		}
	}
	return events, nil
}

// gaps marks the trail of each sandbox whose events could have been among those lost.
func (t *Trail) gaps(ctx context.Context, nodeID string, since time.Time) ([]store.Event, error) {
	records, err := t.db.SandboxesOnNode(ctx, nodeID, since)
	var events []store.Event
	for _, record := range records {
		if record.HasEgress {
			events = append(events, Of(record, Gap, map[string]any{"reason": "spool_lost"}))
		}
	}
	return events, err
}

func eventOf(record store.Sandbox, seen sandbox.AuditEvent) store.Event {
	if end := seen.Ended; end != nil {
		event := Of(record, ProcessFinished, map[string]any{"process_id": seen.CommandID, "exit_code": end.ExitCode})
		if event.At = seen.At; end.KilledBy != "" {
			event.Details["killed_by"] = end.KilledBy
		}
		return event
	}
	event := Of(record, Gap, map[string]any{"reason": "too_many_decisions", "dropped": seen.Dropped})
	if d := seen.Egress; d != nil {
		event = Of(record, Egress, map[string]any{"host": d.Host, "port": d.Port, "outcome": d.Outcome, "reason": d.Reason, "run_id": record.RunID})
		if d.Address != "" {
			event.Details["address"] = d.Address
		}
	}
	event.At, event.Details["command_id"] = seen.At, seen.CommandID
	return event
}

// Of returns an event of a sandbox, with no actor.
func Of(record store.Sandbox, eventType string, details map[string]any) store.Event {
	return store.Event{At: store.Now(), Tenant: record.Tenant, Owner: record.Owner, SandboxID: record.ID, Type: eventType, Details: details}
}
