// Package catalog holds what a sandbox can be made from: classes, policies, and
// the configurations that pair them. Start at [Open].
//
// Each tenant has a catalog of its own, and also sees the built-ins, which are
// made from the settings. Every change runs under the tenant's
// [store.CatalogLock], and commits together with its audit events.
package catalog

import (
	"context"
	"errors"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// What one tenant may store. The first two are for classes and for policies, each.
const (
	maxRevisions = 2000
	// maxNames counts deleted names too, whose last numbers are kept.
	maxNames          = 10_000
	maxConfigurations = 2000
)

// Images says what an image's name means to a tenant. The tenant "" sees only
// the operator's images.
type Images interface {
	Resolve(ctx context.Context, q store.Queries, tenant, ref string) (sandbox.Digest, error)
}

// Catalog is every tenant's catalog. It keeps no record in memory.
type Catalog struct {
	db       *store.Store
	settings *config.Settings
	images   Images
	egress   operatorEgress
}

// Open returns the catalog in a database, having brought the built-ins up to
// date with the settings. Replicas may do so at the same time.
func Open(ctx context.Context, db *store.Store, settings *config.Settings, images Images) (*Catalog, error) {
	c := &Catalog{db: db, settings: settings, images: images, egress: newOperatorEgress(settings)}
	if err := c.transact(ctx, auth.Principal{Tenant: builtInTenant}, func(tx *change) error { return tx.seed(ctx) }); err != nil {
		return nil, err
	}
	return c, nil
}

// Resolve returns the snapshot of a configuration that a tenant can see. Whoever
// may start a sandbox may use any of those.
func (c *Catalog) Resolve(ctx context.Context, tenant, configurationID string) (Resolved, error) {
	whole, err := c.db.WholeConfiguration(ctx, tenant, configurationID)
	if err != nil {
		return Resolved{}, explainConfiguration(err, configurationID)
	}
	class, classErr := readClass(whole.ClassRevision)
	policy, policyErr := readPolicy(whole.PolicyRevision)
	if err := errors.Join(classErr, policyErr); err != nil {
		return Resolved{}, err
	}
	granted, held := c.egress.grant(policy.Network)
	return Resolved{
		ConfigurationID: whole.ID, BuiltIn: whole.Tenant == builtInTenant, Class: class, Policy: policy, Egress: granted.policy(), HeldPackages: held,
		IdleTimeout: sandbox.Duration(whole.IdleTimeout), MaximumLifetime: sandbox.Duration(whole.MaximumLifetime),
	}, nil
}

// change is a transaction on one tenant's catalog.
type change struct {
	catalog *Catalog
	q       store.Queries
	caller  auth.Principal
	events  []store.Event
}

func (tx *change) record(eventType string, details map[string]any) {
	tx.events = append(tx.events, tx.caller.Event(eventType, details))
}

// update is [Catalog.transact] for a caller from outside.
func (c *Catalog) update(ctx context.Context, caller auth.Principal, edit func(*change) error) error {
	if err := caller.Require(auth.CatalogWrite); err != nil {
		return err
	}
	if caller.Tenant == builtInTenant {
		return fault.Forbidden.Errorf("the credential names no tenant; use one that does")
	}
	return c.transact(ctx, caller, edit)
}

func (c *Catalog) transact(ctx context.Context, caller auth.Principal, edit func(*change) error) error {
	return c.db.Update(ctx, store.CatalogLock(caller.Tenant), func(q store.Queries) error {
		tx := &change{catalog: c, q: q, caller: caller}
		if err := edit(tx); err != nil {
			return err
		}
		return q.AppendEvents(ctx, tx.events...)
	})
}

// Outcome says what a write came to.
type Outcome string

// The outcomes. A name that gets a further revision is updated.
const (
	Created   Outcome = "created"
	Updated   Outcome = "updated"
	Unchanged Outcome = "unchanged"
)
