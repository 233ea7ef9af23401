package library

import (
	"context"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// Delete deletes one of the tenant's names, or all the names of a digest. The
// image goes with its last name.
func (l *Library) Delete(ctx context.Context, caller auth.Principal, ref string) error {
	if err := caller.Require(auth.CatalogWrite); err != nil {
		return err
	}
	return l.db.Update(ctx, store.CatalogLock(caller.Tenant), func(q store.Queries) error {
		found, err := l.find(ctx, q, caller.Tenant, ref)
		if err != nil {
			return err
		}
		if found[0].Shared {
			return fault.Forbidden.Errorf("the image %q is the operator's, and can't be deleted through the API; ask the operator", ref)
		}
		classes, err := q.ClassesWithImage(ctx, caller.Tenant, found[0].Digest)
		if err != nil {
			return err
		}
		entries, err := allOwn(ctx, q, caller.Tenant)
		if err != nil {
			return err
		}
		names := slices.DeleteFunc(entries, func(e images.Entry) bool { return e.Digest != found[0].Digest })
		if len(classes) > 0 && len(found) == len(names) {
			return fault.Conflict.Errorf("the class %s pins the image %q; delete every revision that does, and then the image", classes[0], ref).With("classes", classes[:min(len(classes), 100)])
		}
		var events []store.Event
		for _, entry := range found {
			if err := l.unlist(ctx, q, caller.Tenant, entry.Entry); err != nil {
				return err
			}
			events = append(events, caller.Event("image.deleted", details(entry.Entry)))
		}
		return q.AppendEvents(ctx, events...)
	})
}

// name gives a name to a held image, and returns the entry that says so. The
// entries are all that the tenant has.
func (l *Library) name(ctx context.Context, q store.Queries, caller auth.Principal, entries []images.Entry, entry images.Entry, eventType string) (images.Entry, error) {
	event, key := caller.Event(eventType, details(entry)), fullName(entry)
	if i := slices.IndexFunc(entries, func(e images.Entry) bool { return fullName(e) == key }); i >= 0 {
		old := entries[i]
		if old.Digest == entry.Digest {
			return old, nil
		}
		event.Details["previous_digest"] = old.Digest
		if err := l.vacate(ctx, q, caller.Tenant, old, slices.Delete(entries, i, i+1)); err != nil {
			return entry, err
		}
	}
	// With a name again, it needs no entry without one.
	if err := q.DeleteImageName(ctx, caller.Tenant, string(entry.Digest)); err != nil {
		return entry, err
	}
	if err := list(ctx, q, caller.Tenant, entry); err != nil {
		return entry, err
	}
	if entries, err := allOwn(ctx, q, caller.Tenant); err != nil {
		return entry, err
	} else if len(entries) > maxEntries {
		return entry, fault.QuotaExceeded.Errorf("the tenant has %d image names, which is the limit; delete one", maxEntries).With("limit", maxEntries)
	}
	return entry, q.AppendEvents(ctx, event)
}

// vacate frees a name. If it was its image's last, and a class pins that, the
// image stays without one.
func (l *Library) vacate(ctx context.Context, q store.Queries, tenant string, old images.Entry, others []images.Entry) error {
	classes, err := q.ClassesWithImage(ctx, tenant, old.Digest)
	if err != nil {
		return err
	}
	if len(classes) > 0 && !images.Holds(others, old.Digest) {
		nameless := old
		nameless.Name = ""
		if err := list(ctx, q, tenant, nameless); err != nil {
			return err
		}
	}
	return l.unlist(ctx, q, tenant, old)
}

func list(ctx context.Context, q store.Queries, tenant string, e images.Entry) error {
	return q.AddImageName(ctx, tenant, store.ImageName{FullName: fullName(e), Name: e.Name, Digest: e.Digest, SizeBytes: e.SizeBytes, CreatedAt: e.CreatedAt})
}

// unlist deletes an entry, and discards its image if that has no other.
func (l *Library) unlist(ctx context.Context, q store.Queries, tenant string, entry images.Entry) error {
	if err := q.DeleteImageName(ctx, tenant, fullName(entry)); err != nil {
		return err
	}
	return q.DiscardUnlistedImage(ctx, tenant, entry.Digest, l.now())
}

func details(e images.Entry) map[string]any {
	return map[string]any{"name": e.Name, "digest": e.Digest, "size_bytes": e.SizeBytes}
}
