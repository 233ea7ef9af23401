package catalog

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const maxIdleTimeout = 365 * 24 * time.Hour

// ConfigurationSpec is a configuration as its author writes it. A [Configuration] reads as one too.
type ConfigurationSpec struct {
	// Kind is for a file.
	Kind            string            `json:"-" yaml:"kind"`
	ID              string            `json:"id,omitempty" yaml:"id" doc:"That of a built-in makes this stand in for it."`
	Name            string            `json:"name,omitempty" yaml:"name" doc:"Another way to give the id."`
	Class           string            `json:"class" yaml:"class" doc:"As name@revision. A name alone pins the revision that is the latest now."`
	Policy          string            `json:"policy" yaml:"policy" doc:"Written like class."`
	IdleTimeout     *sandbox.Duration `json:"idle_timeout,omitempty" yaml:"idle_timeout" doc:"Like 15m, from 1s to 365d. The default is the operator's."`
	MaximumLifetime *sandbox.Duration `json:"maximum_lifetime,omitempty" yaml:"maximum_lifetime" doc:"Like 8h. The default, and the most, is the class's lifetime_seconds."`

	ETag      string    `json:"etag,omitempty" yaml:"etag" doc:"Ignored: send it as If-Match."`
	BuiltIn   bool      `json:"built_in,omitempty" yaml:"built_in" doc:"Ignored."`
	CreatedAt time.Time `json:"created_at,omitzero" yaml:"created_at" doc:"Ignored."`
	UpdatedAt time.Time `json:"updated_at,omitzero" yaml:"updated_at" doc:"Ignored."`
}

func (s ConfigurationSpec) id() string { return cmp.Or(s.ID, s.Name) }

// checkID refuses a spec that names a configuration other than id.
func (s ConfigurationSpec) checkID(id string) error {
	const differs = "is %.140q, but the configuration is %.140q; leave it out"
	switch {
	case s.ID != "" && s.ID != id:
		return fault.Field("id", differs, s.ID, id)
	case s.Name != "" && s.Name != id:
		return fault.Field("name", differs, s.Name, id)
	case s.Name != "":
		return checkName("name", id)
	}
	return checkName("id", id)
}

// IfMatch holds the ETags, without quotes, of which a configuration must have one. "*" is any.
type IfMatch []string

func (m IfMatch) check(current store.Configuration) error {
	if len(m) == 0 || slices.Contains(m, "*") || slices.Contains(m, current.ETag) {
		return nil
	}
	return fault.PreconditionFailed.Errorf("the configuration %s has changed since it had that ETag; read it again, and redo the change", current.ID)
}

// Configuration returns the tenant's own configuration, or else the built-in.
func (c *Catalog) Configuration(ctx context.Context, caller auth.Principal, id string) (Configuration, error) {
	if err := caller.Require(auth.CatalogRead); err != nil {
		return Configuration{}, err
	}
	record, err := c.db.Configuration(ctx, caller.Tenant, id)
	return readConfiguration(record), explainConfiguration(err, id)
}

// Configurations returns a page of configurations, by id.
func (c *Catalog) Configurations(ctx context.Context, caller auth.Principal, page store.Page) ([]Configuration, error) {
	if err := caller.Require(auth.CatalogRead); err != nil {
		return nil, err
	}
	records, err := c.db.Configurations(ctx, caller.Tenant, page)
	configurations := make([]Configuration, len(records))
	for i, record := range records {
		configurations[i] = readConfiguration(record)
	}
	return configurations, err
}

// CreateConfiguration stores a new configuration. A repeat of the same operation
// gets the one that it made.
func (c *Catalog) CreateConfiguration(ctx context.Context, caller auth.Principal, operationID string, spec ConfigurationSpec) (Configuration, error) {
	var record store.Configuration
	err := c.update(ctx, caller, func(tx *change) (err error) {
		switch record, err = tx.ownConfiguration(ctx, spec.id(), spec); {
		case err != nil:
			return err
		case isStored(record) && operationID != "" && record.OperationID == operationID:
			return nil
		case isStored(record):
			return fault.Conflict.Errorf("the configuration %s exists; update it, or choose another id", record.ID)
		}
		record.OperationID = operationID
		if record.ConfigurationContent, err = tx.draftConfiguration(ctx, spec); err != nil {
			return err
		}
		return tx.save(ctx, &record)
	})
	return readConfiguration(record), err
}

// UpdateConfiguration replaces a configuration. For a built-in, it stores one of
// the tenant's own in front of it.
func (c *Catalog) UpdateConfiguration(ctx context.Context, caller auth.Principal, id string, match IfMatch, spec ConfigurationSpec) (Configuration, error) {
	var record store.Configuration
	err := c.update(ctx, caller, func(tx *change) error {
		current, err := tx.q.Configuration(ctx, caller.Tenant, id)
		if err != nil {
			return explainConfiguration(err, id)
		}
		if len(match) == 0 {
			return fault.PreconditionRequired.Errorf("an update needs If-Match; read the configuration, and send its ETag in that header")
		}
		if err := match.check(current); err != nil {
			return err
		}
		if record, err = tx.ownConfiguration(ctx, id, spec); err != nil {
			return err
		}
		if record.ConfigurationContent, err = tx.draftConfiguration(ctx, spec); err != nil {
			return err
		}
		return tx.save(ctx, &record)
	})
	return readConfiguration(record), err
}

// DeleteConfiguration deletes one of the tenant's own, which brings back any
// built-in of its id. Sandboxes that were made from it run on.
func (c *Catalog) DeleteConfiguration(ctx context.Context, caller auth.Principal, id string, match IfMatch) error {
	return c.update(ctx, caller, func(tx *change) error {
		current, err := tx.q.Configuration(ctx, caller.Tenant, id)
		if err != nil {
			return explainConfiguration(err, id)
		}
		if current.Tenant == builtInTenant {
			return fault.Conflict.Errorf("the configuration %s is built in, and can't be deleted; to replace it, store your own under its id", id)
		}
		if err := match.check(current); err != nil {
			return err
		}
		tx.record("configuration.deleted", map[string]any{"id": id})
		return tx.q.DeleteConfiguration(ctx, caller.Tenant, id)
	})
}

// converge makes a configuration equal its spec, and writes only if it doesn't.
func (tx *change) converge(ctx context.Context, spec ConfigurationSpec) (Outcome, error) {
	record, err := tx.ownConfiguration(ctx, spec.id(), spec)
	if err != nil {
		return "", err
	}
	content, err := tx.draftConfiguration(ctx, spec)
	if err != nil || content == record.ConfigurationContent {
		return Unchanged, err
	}
	outcome := Created
	if isStored(record) {
		outcome = Updated
	}
	record.ConfigurationContent = content
	return outcome, tx.save(ctx, &record)
}

// ownConfiguration returns the tenant's record for a spec, or a blank one if it has none.
func (tx *change) ownConfiguration(ctx context.Context, id string, spec ConfigurationSpec) (store.Configuration, error) {
	blank := store.Configuration{Tenant: tx.caller.Tenant, ID: id}
	if err := spec.checkID(id); err != nil {
		return blank, err
	}
	record, err := tx.q.Configuration(ctx, blank.Tenant, id)
	if errors.Is(err, store.ErrNoRecord) || err == nil && record.Tenant != blank.Tenant {
		return blank, nil
	}
	return record, err
}

func isStored(record store.Configuration) bool { return record.ETag != "" }

func (tx *change) draftConfiguration(ctx context.Context, spec ConfigurationSpec) (content store.ConfigurationContent, err error) {
	classRevision, err := tx.catalog.Classes().pin(ctx, tx, spec.Class)
	if err != nil {
		return content, err
	}
	policyRevision, err := tx.catalog.Policies().pin(ctx, tx, spec.Policy)
	if err != nil {
		return content, err
	}
	class, err := readClass(classRevision)
	if err != nil {
		return content, err
	}
	longest := sandbox.Duration(time.Duration(class.Limits.LifetimeSeconds) * time.Second)
	idle, lifetime := valueOr(spec.IdleTimeout, tx.catalog.settings.IdleTimeout), valueOr(spec.MaximumLifetime, longest)
	if lifetime > longest {
		return content, fault.Field("maximum_lifetime", "is %s, but the class %s ends a sandbox after %s; lower it, or publish a class with a higher limits.lifetime_seconds",
			lifetime, class.Reference(), longest)
	}
	content = store.ConfigurationContent{
		IdleTimeout: time.Duration(idle), MaximumLifetime: time.Duration(lifetime), Class: classRevision.RevisionKey, Policy: policyRevision.RevisionKey,
	}
	return content, refuseNamed("", cmp.Or(
		idle.CheckRange("idle_timeout", time.Second, maxIdleTimeout),
		lifetime.CheckRange("maximum_lifetime", time.Second, time.Duration(longest))))
}

// save writes a record under a new ETag. That is random, so it doesn't recur
// even when the id does.
func (tx *change) save(ctx context.Context, record *store.Configuration) error {
	record.UpdatedAt = store.Now()
	event := "configuration.updated"
	if !isStored(*record) {
		if count, err := tx.q.CountConfigurations(ctx, record.Tenant); err != nil {
			return err
		} else if count >= maxConfigurations {
			return fault.QuotaExceeded.Errorf("the tenant has %d configurations, which is the limit; delete some", maxConfigurations)
		}
		event, record.CreatedAt = "configuration.created", record.UpdatedAt
	}
	record.ETag = strings.ToLower(rand.Text())
	saved := readConfiguration(*record)
	tx.record(event, map[string]any{
		"id": saved.ID, "class": saved.Class, "policy": saved.Policy,
		"idle_timeout": saved.IdleTimeout.String(), "maximum_lifetime": saved.MaximumLifetime.String(),
	})
	return tx.q.PutConfiguration(ctx, *record)
}

func readConfiguration(r store.Configuration) Configuration {
	return Configuration{
		ID: r.ID, Class: r.Class.String(), Policy: r.Policy.String(),
		IdleTimeout: sandbox.Duration(r.IdleTimeout), MaximumLifetime: sandbox.Duration(r.MaximumLifetime),
		ETag: r.ETag, BuiltIn: r.Tenant == builtInTenant, CreatedAt: r.CreatedAt, UpdatedAt: r.UpdatedAt,
	}
}

func explainConfiguration(err error, id string) error {
	if errors.Is(err, store.ErrNoRecord) {
		return fault.NotFound.Errorf("there is no configuration %.140q; `glovebox get configuration` lists them", id)
	}
	return err
}
