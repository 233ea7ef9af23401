package store

import (
	"context"
	"time"
)

// Operation is a request that its caller may repeat, under a key.
type Operation struct {
	Tenant, Owner, Key string
	ID                 string
	Fingerprint        string
	// Target is the sandbox that the request acts on, once it has one.
	Target string
	// Reply is nil until the request has succeeded.
	Reply     *Reply
	CreatedAt time.Time
}

// Reply is the answer to repeat.
type Reply struct {
	Status  int               `json:"status"`
	Headers map[string]string `json:"headers"`
	Body    string            `json:"body"`
}

const operationColumns = `tenant, owner, key, id, fingerprint, target, reply, created_at`

func (o *Operation) fields() []any {
	return []any{&o.Tenant, &o.Owner, &o.Key, &o.ID, &o.Fingerprint, &o.Target, asJSON{&o.Reply}, (*stamp)(&o.CreatedAt)}
}

// BeginOperation stores an operation, or notes a repeat of the one that its key has.
func (q Queries) BeginOperation(ctx context.Context, o Operation) error {
	return q.do(ctx, `INSERT INTO operations (`+operationColumns+`) VALUES (`+placeholders(1, len(o.fields()))+`)
		ON CONFLICT (tenant, owner, key) DO UPDATE SET repeated = TRUE WHERE NOT operations.repeated AND operations.fingerprint = $5`, o.fields()...)
}

// Operation returns the operation of a key.
func (q Queries) Operation(ctx context.Context, tenant, owner, key string) (Operation, error) {
	return one(ctx, q, (*Operation).fields, `SELECT `+operationColumns+` FROM operations WHERE tenant = $1 AND owner = $2 AND key = $3`, tenant, owner, key)
}

const thisOperation = `tenant = $1 AND owner = $2 AND key = $3 AND id = $4`

// RetargetOperation changes an operation's target, unless someone else has since it was read.
func (q Queries) RetargetOperation(ctx context.Context, o Operation, target string) (bool, error) {
	return q.changeOne(ctx, `UPDATE operations SET target = $6 WHERE `+thisOperation+` AND target = $5`, o.Tenant, o.Owner, o.Key, o.ID, o.Target, target)
}

// CompleteOperation stores an operation's reply.
func (q Queries) CompleteOperation(ctx context.Context, o Operation, reply Reply) error {
	return q.do(ctx, `UPDATE operations SET reply = $5 WHERE `+thisOperation, o.Tenant, o.Owner, o.Key, o.ID, asJSON{&reply})
}

// DropOperation frees the key of an operation that has had one attempt, and no target.
func (q Queries) DropOperation(ctx context.Context, o Operation) error {
	return q.do(ctx, `DELETE FROM operations WHERE `+thisOperation+` AND target = '' AND NOT repeated`, o.Tenant, o.Owner, o.Key, o.ID)
}

// PurgeOperations deletes some of the operations from before a time, and reports whether it found any.
func (q Queries) PurgeOperations(ctx context.Context, before time.Time) (bool, error) {
	return q.changeOne(ctx, `DELETE FROM operations WHERE (tenant, owner, key) IN
		(SELECT tenant, owner, key FROM operations WHERE created_at < $1 LIMIT `+purgeBatch+`)`, stamp(before))
}
