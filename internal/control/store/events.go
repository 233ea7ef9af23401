package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Event is an entry in the audit trail.
type Event struct {
	// ID rises in the order of commits.
	ID     int64
	At     time.Time
	Tenant string
	Owner  string
	// SandboxID is empty for an event of the tenant's, such as a new key.
	SandboxID string
	Type      string
	// Actor is who was authenticated. It is empty for what Glovebox did by itself.
	Actor string
	// Once, if set, keeps a sandbox from having a second event with the same value.
	Once    string
	Details map[string]any
}

const eventColumns = `id, at, tenant, owner, sandbox_id, type, actor, once, details`

func (e *Event) fields() []any {
	return []any{&e.ID, (*stamp)(&e.At), &e.Tenant, &e.Owner, &e.SandboxID, &e.Type, &e.Actor, &e.Once, asJSON{&e.Details}}
}

// AppendEvents numbers and stores events, and dates those that have no time. Call
// it in [Store.Update], and last: it holds up every other append until the commit.
func (q Queries) AppendEvents(ctx context.Context, events ...Event) error {
	if len(events) == 0 {
		return nil
	}
	last, err := one(ctx, q, column[int64], `UPDATE event_counter SET last_id = last_id + $1 RETURNING last_id`, len(events))
	if err != nil {
		return err
	}
	id := last - int64(len(events))
	for batch := range slices.Chunk(events, 25) {
		var rows []string
		var args []any
		for _, event := range batch {
			if id++; event.At.IsZero() {
				event.At = Now()
			}
			event.ID = id
			fields := event.fields()
			rows, args = append(rows, "("+placeholders(len(args)+1, len(fields))+")"), append(args, fields...)
		}
		if err := q.do(ctx, `INSERT INTO events (`+eventColumns+`) VALUES `+strings.Join(rows, ", ")+` ON CONFLICT DO NOTHING`, args...); err != nil {
			return err
		}
	}
	return nil
}

// EventFilter picks events: those of a sandbox, or else those of a tenant.
type EventFilter struct {
	SandboxID string
	Tenant    string
	// Owner and Type narrow the list, if they are set.
	Owner, Type string
	// After is the id of the last event seen, or zero.
	After       int64
	NewestFirst bool
	Limit       int
}

// Events returns a page of events.
func (q Queries) Events(ctx context.Context, filter EventFilter) ([]Event, error) {
	var where conditions
	if filter.SandboxID != "" {
		where.add("sandbox_id = %s", filter.SandboxID)
	} else {
		where.add("tenant = %s", filter.Tenant)
		where.addIfSet("owner = %s", filter.Owner)
	}
	where.addIfSet("type = %s", filter.Type)
	order, beyond := "ASC", "id > %s"
	if filter.NewestFirst {
		order, beyond = "DESC", "id < %s"
	}
	if filter.After != 0 {
		where.add(beyond, filter.After)
	}
	return all(ctx, q, (*Event).fields, fmt.Sprintf(`SELECT %s FROM events WHERE %s ORDER BY id %s LIMIT %d`, eventColumns, where, order, filter.Limit), where.args...)
}

// purgeBatch bounds one deletion, so that it holds up no other writer for long.
const purgeBatch = "1000"

// PurgeEvents deletes some of the oldest events, if they are from before a time
// or not among the newest keep. It reports whether it found any.
func (q Queries) PurgeEvents(ctx context.Context, before time.Time, keep int64) (bool, error) {
	// The index is of id + 0.
	return q.changeOne(ctx, `DELETE FROM events WHERE id + 0 IN (SELECT id + 0 FROM events ORDER BY id + 0 LIMIT `+purgeBatch+`)
		AND (at < $1 OR id <= (SELECT last_id FROM event_counter) - $2)`, stamp(before), keep)
}

// SpoolCursor says how far a node's spool has been copied.
type SpoolCursor struct {
	sandbox.AuditCursor
	MovedAt time.Time
}

// SpoolCursor returns a node's cursor.
func (q Queries) SpoolCursor(ctx context.Context, nodeID string) (SpoolCursor, error) {
	return one(ctx, q, func(c *SpoolCursor) []any { return []any{&c.Spool, &c.Position, (*stamp)(&c.MovedAt)} },
		`SELECT spool, position, moved_at FROM spool_cursors WHERE node_id = $1`, nodeID)
}

// MoveSpoolCursor moves a node's cursor, unless someone else has since it was read.
func (q Queries) MoveSpoolCursor(ctx context.Context, nodeID string, from, to sandbox.AuditCursor, now time.Time) (bool, error) {
	return q.changeOne(ctx, `INSERT INTO spool_cursors (node_id, spool, position, moved_at) VALUES ($1, $2, $3, $4)
		ON CONFLICT (node_id) DO UPDATE SET spool = $2, position = $3, moved_at = $4
		WHERE spool_cursors.spool = $5 AND spool_cursors.position = $6`, nodeID, to.Spool, to.Position, stamp(now), from.Spool, from.Position)
}
