package store

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/glovebox-sh/glovebox/internal/artifact"
)

// Artifact is the record of an artifact, which also covers the time in which its
// bytes are being written or removed.
type Artifact struct {
	artifact.Artifact
	// Claimed says that it goes with its conversation.
	Claimed bool
	// Stored says that the bytes are whole, and callers may have them. Otherwise
	// Holder names whoever is at work on them, and ExpiresAt is when that hold lapses.
	Stored bool
	Holder string
	// ChargedBytes is its part of the tenant's usage.
	ChargedBytes int64
}

const artifactColumns = `tenant, id, owner, run_id, sandbox_id, conversation_id, claimed, origin, filename, media_type,
	size_bytes, sha256, trust, created_at, stored, holder, expires_at, charged_bytes`

func (a *Artifact) fields() []any {
	return []any{
		&a.Tenant, &a.ID, &a.Owner, &a.RunID, &a.SandboxID, &a.ConversationID, &a.Claimed, &a.Origin, (*anyBytes)(&a.Filename), &a.MediaType,
		&a.SizeBytes, &a.SHA256, &a.Trust, (*stamp)(&a.CreatedAt), &a.Stored, &a.Holder, (*stamp)(&a.ExpiresAt), &a.ChargedBytes,
	}
}

// anyBytes stores a string that may hold NUL, or not be UTF-8, by percent-encoding it.
type anyBytes string

func (b anyBytes) Value() (driver.Value, error) { return url.PathEscape(string(b)), nil }

func (b *anyBytes) Scan(value any) error {
	text, ok := value.(string)
	if !ok {
		return fmt.Errorf("a name is stored as %T", value)
	}
	text, err := url.PathUnescape(text)
	*b = anyBytes(text)
	return err
}

// ArtifactLock is the lock of a tenant's artifacts, and of its usage.
func ArtifactLock(tenant string) string { return "artifacts/" + tenant }

const thisArtifact = ` FROM artifacts WHERE tenant = $1 AND id = $2`

// Artifact returns a record, whether or not it is stored or has expired.
func (q Queries) Artifact(ctx context.Context, tenant, id string) (Artifact, error) {
	return one(ctx, q, (*Artifact).fields, `SELECT `+artifactColumns+thisArtifact, tenant, id)
}

// SaveArtifact stores a record, new or changed. Call it in [Store.Update], under [ArtifactLock].
func (q Queries) SaveArtifact(ctx context.Context, a Artifact) error {
	if err := q.chargeArtifact(ctx, a.Tenant, a.ID, a.ChargedBytes); err != nil {
		return err
	}
	return q.do(ctx, `INSERT INTO artifacts (`+artifactColumns+`) VALUES (`+placeholders(1, len(a.fields()))+`)
		ON CONFLICT (tenant, id) DO UPDATE
		SET owner = $3, run_id = $4, sandbox_id = $5, conversation_id = $6, claimed = $7, origin = $8, filename = $9, media_type = $10,
		size_bytes = $11, sha256 = $12, trust = $13, created_at = $14, stored = $15, holder = $16, expires_at = $17, charged_bytes = $18`, a.fields()...)
}

// DeleteArtifact forgets a record. Call it in [Store.Update], under [ArtifactLock].
func (q Queries) DeleteArtifact(ctx context.Context, tenant, id string) error {
	if err := q.chargeArtifact(ctx, tenant, id, 0); err != nil {
		return err
	}
	return q.do(ctx, `DELETE`+thisArtifact, tenant, id)
}

// chargeArtifact brings the tenant's usage in line with what a record's charge is about to be.
func (q Queries) chargeArtifact(ctx context.Context, tenant, id string, bytes int64) error {
	return q.do(ctx, `INSERT INTO artifact_usage (tenant, charged_bytes)
		VALUES ($1, $3 - COALESCE((SELECT charged_bytes`+thisArtifact+`), 0))
		ON CONFLICT (tenant) DO UPDATE SET charged_bytes = artifact_usage.charged_bytes + excluded.charged_bytes`, tenant, id, bytes)
}

// ArtifactUsage returns the sum of a tenant's charges.
func (q Queries) ArtifactUsage(ctx context.Context, tenant string) (int64, error) {
	bytes, err := one(ctx, q, column[int64], `SELECT charged_bytes FROM artifact_usage WHERE tenant = $1`, tenant)
	if errors.Is(err, ErrNoRecord) {
		return 0, nil
	}
	return bytes, err
}

// Charge is what one tenant's artifacts take of its quota.
type Charge struct {
	Tenant string
	Bytes  int64
}

// LargestArtifactUsage returns the charges of up to so many tenants.
func (q Queries) LargestArtifactUsage(ctx context.Context, most int) ([]Charge, error) {
	return all(ctx, q, func(c *Charge) []any { return []any{&c.Tenant, &c.Bytes} },
		`SELECT tenant, charged_bytes FROM artifact_usage ORDER BY charged_bytes DESC, tenant LIMIT $1`, most)
}

// ArtifactFilter picks among a tenant's artifacts. The other fields narrow the list, if they are set.
type ArtifactFilter struct {
	Tenant, Owner         string
	RunID, ConversationID string
	Origin                artifact.Origin
	NewestFirst           bool
}

// LiveArtifacts returns a page of the artifacts that are stored and haven't expired, by id.
func (q Queries) LiveArtifacts(ctx context.Context, filter ArtifactFilter, now time.Time, page Page) ([]Artifact, error) {
	var where conditions
	where.add(`tenant = %s AND stored AND (expires_at = 0 OR expires_at > %s)`, filter.Tenant, stamp(now))
	ending := page.byID(&where, filter.NewestFirst)
	// SQLite can't tell which index is the narrowest, so only the first filter is left able to use one.
	comparison := ` = %s`
	for _, by := range [][2]string{{"run_id", filter.RunID}, {"conversation_id", filter.ConversationID}, {"origin", string(filter.Origin)}, {"owner", filter.Owner}} {
		if by[1] != "" {
			where.add(by[0]+comparison, by[1])
			comparison = ` || '' = %s`
		}
	}
	return all(ctx, q, (*Artifact).fields, fmt.Sprintf(`SELECT %s FROM artifacts WHERE %s %s`, artifactColumns, where, ending), where.args...)
}

// ExpiredArtifacts returns some of the records whose retention or hold is over, the earliest first.
func (q Queries) ExpiredArtifacts(ctx context.Context, now time.Time) ([]Artifact, error) {
	return all(ctx, q, (*Artifact).fields, `SELECT `+artifactColumns+` FROM artifacts
		WHERE expires_at > 0 AND expires_at <= $1 ORDER BY expires_at LIMIT `+purgeBatch, stamp(now))
}

// ExpireClaims ends the artifacts that a conversation has claimed, and counts them. They
// expire in the past, so that they are gone at once by every replica's clock.
func (q Queries) ExpireClaims(ctx context.Context, tenant, owner, conversationID string) (int64, error) {
	return q.exec(ctx, `UPDATE artifacts SET expires_at = 1
		WHERE tenant = $1 AND owner || '' = $2 AND conversation_id = $3 AND claimed AND expires_at = 0`, tenant, owner, conversationID)
}
