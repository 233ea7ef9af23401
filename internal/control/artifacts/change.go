package artifacts

import (
	"context"
	"errors"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// minCharge is the least that an artifact costs, so that the quota bounds their number too.
const minCharge = 4 << 10

// change is a transaction on one record.
type change struct {
	// Record is zero if there is none. Leave it zero to have none.
	Record
	queries store.Queries
	events  []store.Event
	// deletion, if set, is the reason for one.
	deletion string
}

// change reads a record under its tenant's lock, and stores and returns what edit makes of it.
func (s *Service) change(ctx context.Context, tenant, id string, edit func(*change) error) (Record, error) {
	var c change
	err := s.config.Store.Update(ctx, store.ArtifactLock(tenant), func(q store.Queries) error {
		before, err := q.Artifact(ctx, tenant, id)
		if err != nil && !errors.Is(err, store.ErrNoRecord) {
			return err
		}
		c = change{Record: before, queries: q}
		switch err = edit(&c); {
		case err != nil || c.Record == before:
		case c.ID == "":
			err = q.DeleteArtifact(ctx, tenant, id)
		default:
			err = q.SaveArtifact(ctx, c.Record)
		}
		if err != nil {
			return err
		}
		return q.AppendEvents(ctx, c.events...)
	})
	if err != nil {
		return Record{}, err
	}
	if c.deletion != "" {
		s.deletions.WithLabelValues(c.deletion).Inc()
	}
	return c.Record, nil
}

func (c *change) note(actor auth.Principal, eventType string, details map[string]any) {
	c.events = append(c.events, eventOf(actor, c.Record, eventType, details))
}

// eventOf returns an event that the artifact's owner can see. The actor is zero for Glovebox itself.
func eventOf(actor auth.Principal, record Record, eventType string, details map[string]any) store.Event {
	event := actor.Event(eventType, details)
	event.Tenant, event.Owner, event.SandboxID = record.Tenant, record.Owner, record.SandboxID
	event.Details["artifact_id"] = record.ID
	return event
}

// charge makes a record's charge what is wanted, or all that the quota leaves if
// that is still what is needed. Under the tenant's lock, that is exact.
func (s *Service) charge(ctx context.Context, c *change, needed, wanted int64) error {
	used, err := c.queries.ArtifactUsage(ctx, c.Tenant)
	if err != nil {
		return err
	}
	limit := s.config.BytesPerTenant
	room := int64(limit) - used + c.ChargedBytes
	if max(needed, minCharge) > room {
		const setting = "artifact_bytes_per_tenant"
		return fault.QuotaExceeded.Errorf("this would take the tenant's artifacts over their quota of %s; delete some, or have the operator raise quota.%s", limit, setting).
			With("quota", setting).With("limit", int64(limit))
	}
	c.ChargedBytes = min(max(wanted, minCharge), room)
	return nil
}
