package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// State is a stage of a sandbox's life. It only moves forward.
type State string

// The states.
const (
	Starting State = "starting"
	Running  State = "running"
	Ended    State = "ended"
)

// Sandbox is the record of a sandbox.
type Sandbox struct {
	ID, Tenant, Owner string
	ConversationID    string
	RunID             string
	LeaseEpoch        int64
	// Leased is false for a sandbox that has a run of its own.
	Leased bool
	Labels map[string]string

	ConfigurationID string
	// FromBuiltIn says that the configuration was not the tenant's own.
	FromBuiltIn bool
	// Resolved is the snapshot, in JSON.
	Resolved string
	// HasEgress says that its node may have decisions to tell of.
	HasEgress bool
	// HasVariables says that its caller gave it variables, which no record holds.
	HasVariables bool
	// These two are stored from the snapshot, but read from the configuration
	// for as long as it exists.
	IdleTimeout, MaximumLifetime time.Duration

	NodeID   string
	VolumeID string
	// VolumeIsNew says that the volume is not yet the conversation's.
	VolumeIsNew bool

	State     State
	EndReason string
	// Reset is what the conversation had lost when this sandbox began, and
	// ResetCommandID the command whose result has said so.
	Reset, ResetCommandID string

	CreatedAt, ActiveAt time.Time
	// Deadline is the handle's expiry, once there is a handle.
	Deadline, EndedAt time.Time
	// TimeoutAt, unless zero, is when its caller wants it to end.
	TimeoutAt time.Time

	// Run is read from the run, and is zero without a lease.
	Run struct {
		Epoch               int64
		ExpiresAt, Deadline time.Time
	}
}

const sandboxColumns = `id, tenant, owner, conversation_id, run_id, lease_epoch, leased, labels, configuration_id, from_built_in, resolved, has_egress,
	idle_timeout, maximum_lifetime, node_id, volume_id, volume_is_new, state, end_reason, reset, reset_command_id,
	created_at, active_at, deadline, ended_at, timeout_at, has_variables`

func (s *Sandbox) storedFields() []any {
	labels := asJSON{&s.Labels}
	return []any{
		&s.ID, &s.Tenant, &s.Owner, &s.ConversationID, &s.RunID, &s.LeaseEpoch, &s.Leased, labels, &s.ConfigurationID, &s.FromBuiltIn, &s.Resolved, &s.HasEgress,
		&s.IdleTimeout, &s.MaximumLifetime, &s.NodeID, &s.VolumeID, &s.VolumeIsNew, &s.State, &s.EndReason, &s.Reset, &s.ResetCommandID,
		(*stamp)(&s.CreatedAt), (*stamp)(&s.ActiveAt), (*stamp)(&s.Deadline), (*stamp)(&s.EndedAt), (*stamp)(&s.TimeoutAt), &s.HasVariables,
	}
}

func (s *Sandbox) fields() []any {
	return append(s.storedFields(), &s.Run.Epoch, (*stamp)(&s.Run.ExpiresAt), (*stamp)(&s.Run.Deadline))
}

const (
	liveIdleTimeout     = `COALESCE(own.idle_timeout, built_in.idle_timeout, s.idle_timeout)`
	liveMaximumLifetime = `COALESCE(own.maximum_lifetime, built_in.maximum_lifetime, s.maximum_lifetime)`

	selectSandboxes = `SELECT s.id, s.tenant, s.owner, s.conversation_id, s.run_id, s.lease_epoch, s.leased, s.labels,
		s.configuration_id, s.from_built_in, s.resolved, s.has_egress, ` + liveIdleTimeout + `, ` + liveMaximumLifetime + `, s.node_id, s.volume_id, s.volume_is_new,
		s.state, s.end_reason, s.reset, s.reset_command_id, s.created_at, s.active_at, s.deadline, s.ended_at, s.timeout_at, s.has_variables,
		COALESCE(r.epoch, 0), COALESCE(r.expires_at, 0), COALESCE(r.deadline, 0)
	FROM sandboxes s
	LEFT JOIN configurations own ON own.tenant = s.tenant AND own.id = s.configuration_id
	LEFT JOIN configurations built_in ON s.from_built_in AND built_in.tenant = '' AND built_in.id = s.configuration_id
	LEFT JOIN runs r ON s.leased AND r.tenant = s.tenant AND r.owner = s.owner AND r.id = s.run_id
	WHERE `
)

// SandboxLock is the lock of a tenant's sandboxes, conversations and runs.
func SandboxLock(tenant string) string { return "sandboxes/" + tenant }

// AddSandbox stores a new record. Call it in [Store.Update].
func (q Queries) AddSandbox(ctx context.Context, s Sandbox) error {
	fields := s.storedFields()
	if err := q.do(ctx, `INSERT INTO sandboxes (`+sandboxColumns+`) VALUES (`+placeholders(1, len(fields))+`)`, fields...); err != nil {
		return err
	}
	for name, value := range s.Labels {
		err := q.do(ctx, `INSERT INTO labels (sandbox_id, name, value, tenant, owner) VALUES ($1, $2, $3, $4, $5)`, s.ID, name, value, s.Tenant, s.Owner)
		if err != nil {
			return err
		}
	}
	return nil
}

// SaveSandbox stores a record's placement and state. Call it in [Store.Update],
// under [SandboxLock], with a record that was read there.
func (q Queries) SaveSandbox(ctx context.Context, s Sandbox) error {
	err := q.do(ctx, `UPDATE sandboxes SET node_id = $2, volume_id = $3, volume_is_new = $4, state = $5, end_reason = $6,
		reset = $7, reset_command_id = $8, active_at = $9, deadline = $10, ended_at = $11, timeout_at = $12 WHERE id = $1`,
		s.ID, s.NodeID, s.VolumeID, s.VolumeIsNew, s.State, s.EndReason, s.Reset, s.ResetCommandID, stamp(s.ActiveAt), stamp(s.Deadline), stamp(s.EndedAt), stamp(s.TimeoutAt))
	if err != nil || s.State != Ended {
		return err
	}
	if err := q.do(ctx, `DELETE FROM watchers WHERE sandbox_id = $1`, s.ID); err != nil {
		return err
	}
	return q.do(ctx, `DELETE FROM labels WHERE sandbox_id = $1`, s.ID)
}

// Sandbox returns a record, of any tenant.
func (q Queries) Sandbox(ctx context.Context, id string) (Sandbox, error) {
	return one(ctx, q, (*Sandbox).fields, selectSandboxes+`s.id = $1`, id)
}

// SandboxFilter picks among a tenant's live sandboxes.
type SandboxFilter struct {
	Tenant string
	// Owner narrows the list, if it is set.
	Owner string
	// Labels must all match.
	Labels map[string]string
	// These two narrow the list too, if they are set.
	ConfigurationID string
	CreatedSince    time.Time
	NewestFirst     bool
}

func (f SandboxFilter) direction() string {
	if f.NewestFirst {
		return "DESC"
	}
	return "ASC"
}

// LiveSandboxes returns a page of the sandboxes that haven't ended, by id.
func (q Queries) LiveSandboxes(ctx context.Context, filter SandboxFilter, page Page) ([]Sandbox, error) {
	// The page's ids come from one index, in order, so that its cost doesn't grow with the table.
	rarest, err := q.rarestLabel(ctx, filter, page)
	if err != nil {
		return nil, err
	}
	ids, where := filter.index(rarest, page.After)
	for _, name := range slices.Sorted(maps.Keys(filter.Labels)) {
		if name != rarest {
			// With EXISTS, PostgreSQL may turn the join around.
			where.add("(SELECT value FROM labels other WHERE other.sandbox_id = labels.sandbox_id AND other.name = %s) = %s", name, filter.Labels[name])
		}
	}
	return all(ctx, q, (*Sandbox).fields,
		selectSandboxes+fmt.Sprintf(`s.id IN (%s WHERE %s ORDER BY 1 %[3]s LIMIT %[4]d) ORDER BY s.id %[3]s`, ids, where, filter.direction(), page.Limit), where.args...)
}

// index selects the ids past a cursor that have one of the filter's labels or, if it has none, all of them.
func (f SandboxFilter) index(label, after string) (selectIDs string, where conditions) {
	where.add("tenant = %s", f.Tenant)
	where.addIfSet("owner = %s", f.Owner)
	id, table, ofRecord := "id", "sandboxes", "%s"
	if len(f.Labels) == 0 {
		where.add("ended_at = 0")
	} else {
		id, table, ofRecord = "sandbox_id", "labels", "(SELECT %s FROM sandboxes box WHERE box.id = labels.sandbox_id)"
		where.add("name = %s AND value = %s", label, f.Labels[label])
	}
	if f.NewestFirst {
		where.addIfSet(id+" < %s", after)
	} else {
		where.add(id+" > %s", after)
	}
	where.addIfSet(fmt.Sprintf(ofRecord, "configuration_id")+" = %s", f.ConfigurationID)
	if !f.CreatedSince.IsZero() {
		where.add(fmt.Sprintf(ofRecord, "created_at")+" >= %s", stamp(f.CreatedSince))
	}
	return "SELECT " + id + " FROM " + table, where
}

// rarestLabel returns the name of the filter's label whose own page reaches furthest.
func (q Queries) rarestLabel(ctx context.Context, filter SandboxFilter, page Page) (rarest string, _ error) {
	var furthest string
	for name := range filter.Labels {
		if len(filter.Labels) == 1 {
			return name, nil
		}
		ids, where := filter.index(name, page.After)
		last, err := one(ctx, q, column[string], fmt.Sprintf(`%s WHERE %s ORDER BY 1 %s LIMIT 1 OFFSET %d`, ids, where, filter.direction(), page.Limit), where.args...)
		if errors.Is(err, ErrNoRecord) {
			return name, nil
		} else if err != nil {
			return "", err
		}
		if furthest == "" || (last > furthest) != filter.NewestFirst {
			rarest, furthest = name, last
		}
	}
	return rarest, nil
}

// CountSandboxes counts the live sandboxes of a tenant, and of one owner in it.
func (q Queries) CountSandboxes(ctx context.Context, tenant, owner string) (ofTenant, ofOwner int64, err error) {
	counts, err := one(ctx, q, func(c *[2]int64) []any { return []any{&c[0], &c[1]} },
		`SELECT COUNT(*), COUNT(*) FILTER (WHERE owner = $2) FROM sandboxes WHERE tenant = $1 AND ended_at = 0`, tenant, owner)
	return counts[0], counts[1], err
}

// SandboxesOfRun returns a run's live sandboxes.
func (q Queries) SandboxesOfRun(ctx context.Context, tenant, owner, runID string) ([]Sandbox, error) {
	return all(ctx, q, (*Sandbox).fields, selectSandboxes+`s.tenant = $1 AND s.owner = $2 AND s.run_id = $3 AND s.leased AND s.ended_at = 0`, tenant, owner, runID)
}

// SandboxesOnNode returns a node's live sandboxes, and those that ended after a time, if one is given.
func (q Queries) SandboxesOnNode(ctx context.Context, nodeID string, endedAfter time.Time) ([]Sandbox, error) {
	if endedAfter.IsZero() {
		return all(ctx, q, (*Sandbox).fields, selectSandboxes+`s.node_id = $1 AND s.ended_at = 0`, nodeID)
	}
	return all(ctx, q, (*Sandbox).fields, selectSandboxes+`s.node_id = $1 AND (s.ended_at = 0 OR s.ended_at > $2)`, nodeID, stamp(endedAfter))
}

// DueSandboxes returns some of the live sandboxes that were past a limit or their
// lease at a time, or were starting and not active since another. An empty
// nodeID means every node.
func (q Queries) DueSandboxes(ctx context.Context, nodeID string, at, startAbandonedAt time.Time) ([]Sandbox, error) {
	var where conditions
	where.add(`s.ended_at = 0 AND (
		s.created_at + `+liveMaximumLifetime+` / 1000 <= %[1]s
		OR s.timeout_at <> 0 AND s.timeout_at <= %[1]s
		OR s.state = 'running' AND (s.deadline <= %[1]s OR s.active_at + `+liveIdleTimeout+` / 1000 <= %[1]s)
		OR s.state = 'starting' AND s.active_at <= %[2]s
		OR s.leased AND (r.id IS NULL OR r.epoch <> s.lease_epoch OR r.expires_at <= %[1]s))`, stamp(at), stamp(startAbandonedAt))
	where.addIfSet("s.node_id = %s", nodeID)
	return all(ctx, q, (*Sandbox).fields, selectSandboxes+where.String()+` LIMIT `+purgeBatch, where.args...)
}

// Touch records that live sandboxes were in use at a time. It may deadlock with
// another change of several records, so for more than one of them call it in
// [Store.Update], under their tenant's [SandboxLock].
func (q Queries) Touch(ctx context.Context, at time.Time, ids ...string) error {
	for batch := range slices.Chunk(ids, 100) {
		args := []any{stamp(at)}
		for _, id := range batch {
			args = append(args, id)
		}
		if err := q.do(ctx, `UPDATE sandboxes SET active_at = $1 WHERE active_at < $1 AND state <> 'ended' AND id IN (`+placeholders(2, len(batch))+`)`, args...); err != nil {
			return err
		}
	}
	return nil
}

// PurgeSandboxes deletes some of the records that ended before a time, and reports whether it found any.
func (q Queries) PurgeSandboxes(ctx context.Context, before time.Time) (bool, error) {
	return q.changeOne(ctx, `DELETE FROM sandboxes WHERE id IN
		(SELECT id FROM sandboxes WHERE ended_at > 0 AND ended_at < $1 LIMIT `+purgeBatch+`)`, stamp(before))
}
