package store

import (
	"context"
	"fmt"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// CatalogLock names the lock of a tenant's classes, policies, configurations and
// images, for [Store.Update].
func CatalogLock(tenant string) string { return "catalog/" + tenant }

// Kind is a kind of record that has revisions.
type Kind struct{ noun, table string }

// The kinds.
var (
	Classes  = Kind{"class", "classes"}
	Policies = Kind{"policy", "policies"}
)

func (k Kind) String() string { return k.noun }

// RevisionKey names a revision. In a search, the number zero stands for any.
type RevisionKey struct {
	Tenant, Name string
	Number       int64
}

func (k RevisionKey) String() string {
	if k.Number == 0 {
		return k.Name
	}
	return fmt.Sprintf("%s@%d", k.Name, k.Number)
}

// matches returns the conditions on a key's columns, whose names begin with prefix.
func (k RevisionKey) matches(prefix string) conditions {
	var where conditions
	where.add(prefix+"tenant = %s AND "+prefix+"name = %s", k.Tenant, k.Name)
	if k.Number != 0 {
		where.add(prefix+"revision = %s", k.Number)
	}
	return where
}

// Revision is one of a class or of a policy.
type Revision struct {
	RevisionKey
	// Digest is that of a class's image, or of a policy's content.
	Digest    string
	Content   string
	CreatedAt time.Time
}

const revisionColumns = `tenant, name, revision, digest, content, created_at`

func (r *Revision) fields() []any {
	return []any{&r.Tenant, &r.Name, &r.Number, &r.Digest, &r.Content, (*stamp)(&r.CreatedAt)}
}

// AddRevision stores a revision under the next number of its name, and returns
// that. Call it in [Store.Update].
func (q Queries) AddRevision(ctx context.Context, kind Kind, r Revision) (number int64, err error) {
	r.Number, err = one(ctx, q, column[int64], `INSERT INTO revision_counters (tenant, kind, name, last_revision) VALUES ($1, $2, $3, 1)
		ON CONFLICT (tenant, kind, name) DO UPDATE SET last_revision = revision_counters.last_revision + 1
		RETURNING last_revision`, r.Tenant, kind.noun, r.Name)
	if err != nil {
		return 0, err
	}
	return r.Number, q.do(ctx, `INSERT INTO `+kind.table+` (`+revisionColumns+`) VALUES (`+placeholders(1, len(r.fields()))+`)`, r.fields()...)
}

// Revision returns the latest revision that a key matches.
func (q Queries) Revision(ctx context.Context, kind Kind, key RevisionKey) (Revision, error) {
	where := key.matches("")
	return one(ctx, q, (*Revision).fields, fmt.Sprintf(`SELECT %s FROM %s WHERE %s ORDER BY revision DESC LIMIT 1`, revisionColumns, kind.table, where), where.args...)
}

// Revisions returns a page of a tenant's revisions and the built-in ones, by
// name and number. A name narrows the list, if it is set.
func (q Queries) Revisions(ctx context.Context, kind Kind, tenant, name string, after RevisionKey, limit int) ([]Revision, error) {
	var where conditions
	where.add("tenant IN (%s, '') AND (name, revision) > (%s, %s)", tenant, after.Name, after.Number)
	where.addIfSet("name = %s", name)
	return all(ctx, q, (*Revision).fields, fmt.Sprintf(`SELECT %s FROM %s WHERE %s ORDER BY name, revision LIMIT %d`, revisionColumns, kind.table, where, limit), where.args...)
}

// CountRevisions returns how many revisions a tenant has, and how many names it has ever used.
func (q Queries) CountRevisions(ctx context.Context, kind Kind, tenant string) (revisions, names int, err error) {
	counts, err := one(ctx, q, func(c *[2]int) []any { return []any{&c[0], &c[1]} },
		`SELECT (SELECT count(*) FROM `+kind.table+` WHERE tenant = $1),
			(SELECT count(*) FROM revision_counters WHERE tenant = $1 AND kind = $2)`, tenant, kind.noun)
	return counts[0], counts[1], err
}

// DeleteRevisions deletes those that a key matches, and returns how many.
func (q Queries) DeleteRevisions(ctx context.Context, kind Kind, key RevisionKey) (int64, error) {
	where := key.matches("")
	return q.exec(ctx, fmt.Sprintf(`DELETE FROM %s WHERE %s`, kind.table, where), where.args...)
}

// ClassesWithImage returns a tenant's own revisions that name an image, as "name@revision".
func (q Queries) ClassesWithImage(ctx context.Context, tenant string, digest sandbox.Digest) ([]string, error) {
	return all(ctx, q, column[string], `SELECT name || '@' || CAST(revision AS TEXT) FROM classes
		WHERE tenant = $1 AND digest = $2 ORDER BY name, revision`, tenant, digest)
}
