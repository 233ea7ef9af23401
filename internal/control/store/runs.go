package store

import (
	"context"
	"time"
)

// Run is an agent's job, with its latest lease.
type Run struct {
	Tenant, Owner, ID string
	Epoch             int64
	TTL               time.Duration
	// ExpiresAt is when the lease lapses, or when it was released.
	ExpiresAt time.Time
	// Deadline, if set, is when the whole job must be over.
	Deadline time.Time
	// OperationID is that of the claim which raised the epoch.
	OperationID string
}

const runColumns = `tenant, owner, id, epoch, ttl, expires_at, deadline, operation_id`

func (r *Run) fields() []any {
	return []any{&r.Tenant, &r.Owner, &r.ID, &r.Epoch, &r.TTL, (*stamp)(&r.ExpiresAt), (*stamp)(&r.Deadline), &r.OperationID}
}

// Run returns an owner's run.
func (q Queries) Run(ctx context.Context, tenant, owner, id string) (Run, error) {
	return one(ctx, q, (*Run).fields, `SELECT `+runColumns+` FROM runs WHERE tenant = $1 AND owner = $2 AND id = $3`, tenant, owner, id)
}

// SaveRun stores a run, new or changed.
func (q Queries) SaveRun(ctx context.Context, r Run) error {
	return q.do(ctx, `INSERT INTO runs (`+runColumns+`) VALUES (`+placeholders(1, len(r.fields()))+`)
		ON CONFLICT (tenant, owner, id) DO UPDATE SET epoch = $4, ttl = $5, expires_at = $6, deadline = $7, operation_id = $8`, r.fields()...)
}

// PurgeRuns deletes some of the runs whose lease ended before a time, and reports whether it found any.
func (q Queries) PurgeRuns(ctx context.Context, before time.Time) (bool, error) {
	// The second test spares a run that is claimed while the first is being made.
	return q.changeOne(ctx, `DELETE FROM runs WHERE (tenant, owner, id) IN
		(SELECT tenant, owner, id FROM runs WHERE expires_at < $1 LIMIT `+purgeBatch+`) AND expires_at < $1`, stamp(before))
}
