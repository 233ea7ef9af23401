package library

import (
	"context"
	"errors"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/images"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const (
	// removalGrace is how long nodes go on being told to remove an image, since an
	// install that was under way may end after the first removal.
	removalGrace   = 15 * time.Minute
	removalTimeout = time.Minute
)

// Sweep removes what crashes left, and the images that nothing holds: from the
// database, and then from the nodes. An image that a sandbox uses, or a node that
// is down, is left for a later sweep. Replicas may sweep at the same time.
func (l *Library) Sweep(ctx context.Context) error {
	return errors.Join(
		l.intake.Sweep(ctx),
		l.db.DiscardSilentArrivals(ctx, l.now().Add(-arrivalLease), l.now()),
		l.discardUnpinned(ctx),
		l.removeDiscarded(ctx))
}

// discardUnpinned discards the nameless images that no class pins any longer.
func (l *Library) discardUnpinned(ctx context.Context) error {
	tenants, err := l.db.TenantsWithNamelessImages(ctx)
	for _, tenant := range tenants {
		err = errors.Join(err, l.db.Update(ctx, store.CatalogLock(tenant), func(q store.Queries) error {
			return l.discardUnpinnedOf(ctx, q, tenant)
		}))
	}
	return err
}

func (l *Library) discardUnpinnedOf(ctx context.Context, q store.Queries, tenant string) error {
	entries, err := allOwn(ctx, q, tenant)
	if err != nil {
		return err
	}
	var events []store.Event
	for _, entry := range entries {
		if entry.Name != "" {
			continue
		}
		if classes, err := q.ClassesWithImage(ctx, tenant, entry.Digest); err != nil {
			return err
		} else if len(classes) > 0 {
			continue
		}
		if err := l.unlist(ctx, q, tenant, entry); err != nil {
			return err
		}
		events = append(events, auth.Principal{Tenant: tenant}.Event("image.deleted", details(entry)))
	}
	return q.AppendEvents(ctx, events...)
}

func (l *Library) removeDiscarded(ctx context.Context) error {
	// A node that gave no answer costs this sweep no more time.
	silent := map[sandbox.Images]bool{}
	for page := (store.Page{Limit: 100}); ; {
		discarded, err := l.db.DiscardedImages(ctx, page)
		if err != nil || len(discarded) == 0 {
			return err
		}
		for _, image := range discarded {
			if err := l.remove(ctx, image, silent); err != nil {
				return err
			}
			page.After = image.ID
		}
	}
}

// remove keeps a discarded image's record until no node can have the image on its account.
func (l *Library) remove(ctx context.Context, image store.Image, silent map[sandbox.Images]bool) error {
	if err := l.purgeChunks(ctx, image.ID); err != nil {
		return err
	}
	if image.Digest == "" {
		return l.db.ForgetImage(ctx, image.ID)
	}
	shared, err := l.local.List()
	if err != nil {
		return err
	}
	// If it is wanted again just after this, Install puts it back.
	wanted, err := l.db.ImageIsWanted(ctx, image.Digest)
	if err != nil {
		return err
	}
	if wanted || images.Holds(shared, image.Digest) || l.removeFromNodes(ctx, image.Digest, silent) && l.now().Sub(image.TouchedAt) > removalGrace {
		return l.db.ForgetImage(ctx, image.ID)
	}
	return nil
}

// removeFromNodes reports whether every node is rid of an image.
func (l *Library) removeFromNodes(ctx context.Context, digest sandbox.Digest, silent map[sandbox.Images]bool) bool {
	everywhere := true
	for _, node := range l.nodes() {
		if silent[node] {
			everywhere = false
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, removalTimeout)
		err := node.RemoveImage(ctx, digest)
		if errors.Is(err, sandbox.ErrNoAnswer) || ctx.Err() != nil {
			silent[node] = true
		}
		cancel()
		if err != nil && !errors.Is(err, sandbox.ErrConflict) {
			l.log.Warn("can't remove an image from a node; a later sweep will try again", "digest", digest, "error", err)
		}
		everywhere = everywhere && err == nil
	}
	return everywhere
}
