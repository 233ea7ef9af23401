package store

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// Configuration pairs a revision of a class with one of a policy.
type Configuration struct {
	Tenant, ID string
	ConfigurationContent
	ETag string
	// OperationID is that of the request that created it, if it had one.
	OperationID          string
	CreatedAt, UpdatedAt time.Time
}

// ConfigurationContent is the part of a configuration that its author chooses.
type ConfigurationContent struct {
	IdleTimeout, MaximumLifetime time.Duration
	Class, Policy                RevisionKey
}

const configurationColumns = `tenant, id, idle_timeout, maximum_lifetime, class_tenant, class_name, class_revision,
	policy_tenant, policy_name, policy_revision, etag, operation_id, created_at, updated_at`

func (c *Configuration) fields() []any {
	return []any{
		&c.Tenant, &c.ID, &c.IdleTimeout, &c.MaximumLifetime, &c.Class.Tenant, &c.Class.Name, &c.Class.Number,
		&c.Policy.Tenant, &c.Policy.Name, &c.Policy.Number, &c.ETag, &c.OperationID, (*stamp)(&c.CreatedAt), (*stamp)(&c.UpdatedAt),
	}
}

// visibleConfiguration finds a tenant's own configuration, or else the built-in.
const visibleConfiguration = `SELECT ` + configurationColumns + ` FROM configurations WHERE tenant IN ($1, '') AND id = $2 ORDER BY tenant DESC LIMIT 1`

// Configuration returns a tenant's own configuration, or else the built-in.
func (q Queries) Configuration(ctx context.Context, tenant, id string) (Configuration, error) {
	return one(ctx, q, (*Configuration).fields, visibleConfiguration, tenant, id)
}

// WholeConfiguration is a configuration with the revisions that it names.
type WholeConfiguration struct {
	Configuration
	ClassRevision, PolicyRevision Revision
}

func (w *WholeConfiguration) fields() []any {
	return slices.Concat(w.Configuration.fields(), w.ClassRevision.fields(), w.PolicyRevision.fields())
}

// WholeConfiguration is [Queries.Configuration] with its revisions. It is one
// statement, so the three are of one moment.
func (q Queries) WholeConfiguration(ctx context.Context, tenant, id string) (WholeConfiguration, error) {
	return one(ctx, q, (*WholeConfiguration).fields, `SELECT v.*,
			c.tenant, c.name, c.revision, c.digest, c.content, c.created_at,
			p.tenant, p.name, p.revision, p.digest, p.content, p.created_at
		FROM (`+visibleConfiguration+`) v
		JOIN classes c ON c.tenant = v.class_tenant AND c.name = v.class_name AND c.revision = v.class_revision
		JOIN policies p ON p.tenant = v.policy_tenant AND p.name = v.policy_name AND p.revision = v.policy_revision`, tenant, id)
}

// Configurations returns a page of a tenant's configurations, and of the built-ins that none of them shadows.
func (q Queries) Configurations(ctx context.Context, tenant string, page Page) ([]Configuration, error) {
	return all(ctx, q, (*Configuration).fields, `SELECT `+configurationColumns+` FROM configurations c
		WHERE tenant IN ($1, '') AND id > $2
		AND (tenant = $1 OR NOT EXISTS (SELECT 1 FROM configurations own WHERE own.tenant = $1 AND own.id = c.id))
		ORDER BY id LIMIT $3`, tenant, page.After, page.Limit)
}

// ConfigurationsNaming returns the ids of the first configurations that name a revision that a key matches.
func (q Queries) ConfigurationsNaming(ctx context.Context, kind Kind, key RevisionKey, limit int) ([]string, error) {
	where := key.matches(kind.noun + "_")
	return all(ctx, q, column[string], fmt.Sprintf(`SELECT id FROM configurations WHERE %s ORDER BY id LIMIT %d`, where, limit), where.args...)
}

// CountConfigurations returns how many a tenant has of its own.
func (q Queries) CountConfigurations(ctx context.Context, tenant string) (int, error) {
	return one(ctx, q, column[int], `SELECT count(*) FROM configurations WHERE tenant = $1`, tenant)
}

// PutConfiguration stores a configuration, or changes the one with its id.
func (q Queries) PutConfiguration(ctx context.Context, c Configuration) error {
	return q.do(ctx, `INSERT INTO configurations (`+configurationColumns+`) VALUES (`+placeholders(1, len(c.fields()))+`)
		ON CONFLICT (tenant, id) DO UPDATE SET idle_timeout = $3, maximum_lifetime = $4,
			class_tenant = $5, class_name = $6, class_revision = $7, policy_tenant = $8, policy_name = $9, policy_revision = $10,
			etag = $11, updated_at = $14`, c.fields()...)
}

// DeleteConfiguration deletes a tenant's own configuration.
func (q Queries) DeleteConfiguration(ctx context.Context, tenant, id string) error {
	return q.do(ctx, `DELETE FROM configurations WHERE tenant = $1 AND id = $2`, tenant, id)
}
