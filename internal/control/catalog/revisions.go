package catalog

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// Revisions is the classes or the policies: an S is published, and becomes an R.
// A reference is "name@revision", or a name alone.
type Revisions[S, R any] struct {
	catalog *Catalog
	kind    store.Kind
	// draft checks a spec and fills in its defaults. It sets the name, digest and content.
	draft func(*change, context.Context, S) (store.Revision, error)
	read  func(store.Revision) (R, error)
}

// Classes returns the classes.
func (c *Catalog) Classes() Revisions[ClassSpec, Class] {
	return Revisions[ClassSpec, Class]{c, store.Classes, (*change).draftClass, readClass}
}

// Policies returns the policies.
func (c *Catalog) Policies() Revisions[PolicySpec, Policy] {
	return Revisions[PolicySpec, Policy]{c, store.Policies, (*change).draftPolicy, readPolicy}
}

// Publish makes the next revision of a name, unless it would equal the latest.
func (r Revisions[S, R]) Publish(ctx context.Context, caller auth.Principal, spec S) (published R, outcome Outcome, err error) {
	var revision store.Revision
	if err := r.catalog.update(ctx, caller, func(tx *change) (err error) {
		revision, outcome, err = r.publish(ctx, tx, spec)
		return err
	}); err != nil {
		return published, "", err
	}
	published, err = r.read(revision)
	return published, outcome, err
}

func (r Revisions[S, R]) publish(ctx context.Context, tx *change, spec S) (store.Revision, Outcome, error) {
	next, err := r.draft(tx, ctx, spec)
	if err != nil {
		return next, "", err
	}
	if next.Tenant = tx.caller.Tenant; next.Tenant != builtInTenant && IsBuiltIn(next.Name) {
		return next, "", fault.Field("name", "is %q, which is reserved for a built-in %s; choose another", next.Name, r.kind)
	}
	outcome := Updated
	switch latest, err := tx.q.Revision(ctx, r.kind, next.RevisionKey); {
	case errors.Is(err, store.ErrNoRecord):
		outcome = Created
	case err != nil:
		return next, "", err
	case latest.Content == next.Content:
		return latest, Unchanged, nil
	}
	next.CreatedAt = store.Now()
	if next.Number, err = tx.q.AddRevision(ctx, r.kind, next); err != nil {
		return next, "", err
	}
	tx.record(r.kind.String()+".published", map[string]any{"name": next.Name, "revision": next.Number, "digest": next.Digest})
	return next, outcome, r.checkRoom(ctx, tx)
}

// checkRoom refuses a change that has taken the tenant past a cap.
func (r Revisions[S, R]) checkRoom(ctx context.Context, tx *change) error {
	switch revisions, names, err := tx.q.CountRevisions(ctx, r.kind, tx.caller.Tenant); {
	case err != nil || tx.caller.Tenant == builtInTenant:
		return err
	case revisions > maxRevisions:
		return fault.QuotaExceeded.Errorf("the tenant has %d %s revisions, which is the limit; delete some that are not in use", maxRevisions, r.kind)
	case names > maxNames:
		return fault.QuotaExceeded.Errorf("the tenant has used %d %s names, which is the limit; publish under one of them, even a deleted one", maxNames, r.kind)
	}
	return nil
}

// Get returns a revision, or the latest of a name.
func (r Revisions[S, R]) Get(ctx context.Context, caller auth.Principal, reference string) (found R, err error) {
	if err := caller.Require(auth.CatalogRead); err != nil {
		return found, err
	}
	key, err := parseReference(caller.Tenant, "name", reference)
	if err != nil {
		return found, err
	}
	revision, err := r.find(ctx, r.catalog.db.Queries, key)
	if err != nil {
		return found, err
	}
	return r.read(revision)
}

func (r Revisions[S, R]) find(ctx context.Context, q store.Queries, key store.RevisionKey) (store.Revision, error) {
	revision, err := q.Revision(ctx, r.kind, key)
	if !errors.Is(err, store.ErrNoRecord) {
		return revision, err
	}
	if latest, err := q.Revision(ctx, r.kind, store.RevisionKey{Tenant: key.Tenant, Name: key.Name}); err == nil {
		return revision, fault.NotFound.Errorf("there is no %s %s; the latest is %s", r.kind, key, latest.RevisionKey)
	}
	return revision, fault.NotFound.Errorf("there is no %s %s; publish it, or see `glovebox get %[1]s`", r.kind, key)
}

// pin finds the revision that a configuration's field names.
func (r Revisions[S, R]) pin(ctx context.Context, tx *change, reference string) (store.Revision, error) {
	key, err := parseReference(tx.caller.Tenant, r.kind.String(), reference)
	if err != nil {
		return store.Revision{}, err
	}
	revision, err := r.find(ctx, tx.q, key)
	if errors.Is(err, fault.NotFound) {
		return revision, refuse(r.kind.String(), err)
	}
	return revision, err
}

// List returns a page of revisions, by name and number. Their keys are their
// references. A name narrows the list, if it is set.
func (r Revisions[S, R]) List(ctx context.Context, caller auth.Principal, name string, page store.Page) ([]R, error) {
	if err := caller.Require(auth.CatalogRead); err != nil {
		return nil, err
	}
	after, err := parseReference(caller.Tenant, "cursor", page.After)
	if err != nil && page.After != "" {
		return nil, fault.Field("cursor", "is not one that this list gave out; pass a next_cursor as it came")
	}
	records, err := r.catalog.db.Revisions(ctx, r.kind, caller.Tenant, name, after, page.Limit)
	if err != nil {
		return nil, err
	}
	revisions := make([]R, len(records))
	for i, record := range records {
		if revisions[i], err = r.read(record); err != nil {
			return nil, err
		}
	}
	return revisions, nil
}

// maxUsersShown is how many configurations a refusal to delete lists.
const maxUsersShown = 10

// Delete deletes a revision, or all those of a name. If a configuration names
// one of them, it deletes none.
func (r Revisions[S, R]) Delete(ctx context.Context, caller auth.Principal, reference string) error {
	return r.catalog.update(ctx, caller, func(tx *change) error {
		key, err := parseReference(caller.Tenant, "name", reference)
		if err != nil {
			return err
		}
		if _, err := r.find(ctx, tx.q, key); err != nil {
			return err
		}
		if key.Tenant == builtInTenant {
			return fault.Conflict.Errorf("the %s %s is built in, and can't be deleted; the operator's settings change it", r.kind, key)
		}
		if users, err := tx.q.ConfigurationsNaming(ctx, r.kind, key, maxUsersShown); err != nil {
			return err
		} else if len(users) > 0 {
			return fault.Conflict.Errorf("the %s %s is in use; first change or delete the configurations that name it: %s",
				r.kind, key, strings.Join(users, ", ")).With("configurations", users)
		}
		count, err := tx.q.DeleteRevisions(ctx, r.kind, key)
		details := map[string]any{"name": key.Name, "count": count}
		if key.Number != 0 {
			details["revision"] = key.Number
		}
		tx.record(r.kind.String()+".deleted", details)
		return err
	})
}

// encode gives equal values equal text.
func encode(value any) (string, error) {
	text, err := json.Marshal(value, json.Deterministic(true))
	return string(text), err
}

func decode(revision store.Revision, into any) error {
	if err := json.Unmarshal([]byte(revision.Content), into); err != nil {
		return fmt.Errorf("the stored revision %s can't be read: %w", revision.RevisionKey, err)
	}
	return nil
}
