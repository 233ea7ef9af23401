package store

import (
	"context"
	"time"
)

// SandboxToken is the record of a credential that is good for one sandbox.
type SandboxToken struct {
	ID, SandboxID, NodeID string
	// These describe the caller who obtained it.
	Tenant, Owner, Delegate, KeyID string
	Scopes                         []string
	// Hash is all that is kept of the token.
	Hash      string
	CreatedAt time.Time
}

const tokenColumns = `id, sandbox_id, node_id, tenant, owner, delegate, key_id, scopes, hash, created_at`

func (t *SandboxToken) fields() []any {
	return []any{&t.ID, &t.SandboxID, &t.NodeID, &t.Tenant, &t.Owner, &t.Delegate, &t.KeyID, asJSON{&t.Scopes}, &t.Hash, (*stamp)(&t.CreatedAt)}
}

// AddSandboxToken stores a new token.
func (q Queries) AddSandboxToken(ctx context.Context, t SandboxToken) error {
	return q.do(ctx, `INSERT INTO sandbox_tokens (`+tokenColumns+`) VALUES (`+placeholders(1, len(t.fields()))+`)`, t.fields()...)
}

// SandboxToken returns a token of any tenant.
func (q Queries) SandboxToken(ctx context.Context, id string) (SandboxToken, error) {
	return one(ctx, q, (*SandboxToken).fields, `SELECT `+tokenColumns+` FROM sandbox_tokens WHERE id = $1`, id)
}

// TokensOfSandbox returns a sandbox's tokens.
func (q Queries) TokensOfSandbox(ctx context.Context, sandboxID string) ([]SandboxToken, error) {
	return all(ctx, q, (*SandboxToken).fields, `SELECT `+tokenColumns+` FROM sandbox_tokens WHERE sandbox_id = $1`, sandboxID)
}

// LiveSandboxTokens returns the ID and NodeID of the live sandboxes' tokens: all,
// or those made after a time.
func (q Queries) LiveSandboxTokens(ctx context.Context, after time.Time) ([]SandboxToken, error) {
	fields := func(t *SandboxToken) []any { return []any{&t.ID, &t.NodeID} }
	if after.IsZero() {
		return all(ctx, q, fields, `SELECT id, node_id FROM sandbox_tokens WHERE sandbox_id IN (SELECT id FROM sandboxes WHERE ended_at = 0)`)
	}
	return all(ctx, q, fields, `SELECT id, node_id FROM sandbox_tokens t
		WHERE created_at > $1 AND (SELECT ended_at FROM sandboxes s WHERE s.id = t.sandbox_id) = 0`, stamp(after))
}
