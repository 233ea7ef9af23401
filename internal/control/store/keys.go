package store

import (
	"context"
	"time"
)

// Key is the record of an API key.
type Key struct {
	ID, Tenant, Owner, Name string
	Scopes                  []string
	// Hash is all that is kept of the secret.
	Hash      string
	CreatedAt time.Time
	// ExpiresAt and RevokedAt are zero for never.
	ExpiresAt, RevokedAt time.Time
}

const keyColumns = `id, tenant, owner, name, scopes, hash, created_at, expires_at, revoked_at`

func (k *Key) fields() []any {
	return []any{&k.ID, &k.Tenant, &k.Owner, &k.Name, asJSON{&k.Scopes}, &k.Hash, (*stamp)(&k.CreatedAt), (*stamp)(&k.ExpiresAt), (*stamp)(&k.RevokedAt)}
}

// AddKey stores a key, unless its id is taken.
func (q Queries) AddKey(ctx context.Context, k Key) (bool, error) {
	return q.changeOne(ctx, `INSERT INTO api_keys (`+keyColumns+`) VALUES (`+placeholders(1, len(k.fields()))+`) ON CONFLICT DO NOTHING`, k.fields()...)
}

// Key returns a key of any tenant.
func (q Queries) Key(ctx context.Context, id string) (Key, error) {
	return one(ctx, q, (*Key).fields, `SELECT `+keyColumns+` FROM api_keys WHERE id = $1`, id)
}

// Keys returns a page of a tenant's keys, by id.
func (q Queries) Keys(ctx context.Context, tenant string, page Page) ([]Key, error) {
	return all(ctx, q, (*Key).fields, `SELECT `+keyColumns+` FROM api_keys WHERE tenant = $1 AND id > $2 ORDER BY id LIMIT $3`, tenant, page.After, page.Limit)
}

// CountLiveKeys counts those of a tenant's keys that are neither revoked nor expired.
func (q Queries) CountLiveKeys(ctx context.Context, tenant string, now time.Time) (int64, error) {
	return one(ctx, q, column[int64], `SELECT COUNT(*) FROM api_keys WHERE tenant = $1 AND revoked_at = 0 AND (expires_at = 0 OR expires_at > $2)`, tenant, stamp(now))
}

// RevokeKey revokes a key, unless it is revoked already.
func (q Queries) RevokeKey(ctx context.Context, id string, now time.Time) (bool, error) {
	return q.changeOne(ctx, `UPDATE api_keys SET revoked_at = $2 WHERE id = $1 AND revoked_at = 0`, id, stamp(now))
}

// PurgeKeys deletes some of a tenant's keys that were revoked, or expired, before a time.
func (q Queries) PurgeKeys(ctx context.Context, tenant string, before time.Time) error {
	return q.do(ctx, `DELETE FROM api_keys WHERE id IN (SELECT id FROM api_keys
		WHERE tenant = $1 AND (revoked_at BETWEEN 1 AND $2 OR expires_at BETWEEN 1 AND $2) LIMIT `+purgeBatch+`)`, tenant, stamp(before))
}
