package library

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	mathrand "math/rand/v2"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const (
	// An arrival that is silent for arrivalLease is taken for dead.
	arrivalLease   = time.Minute
	cleanupTimeout = 10 * time.Second
)

// Import adds the image in an archive: an OCI layout, a `docker save` archive or a
// root file system. It reads the archive to its end before it reports any progress.
func (l *Library) Import(ctx context.Context, caller auth.Principal, name string, archive io.Reader, progress images.Progress) (Entry, error) {
	a := &arrival{Library: l, caller: caller, field: "name", eventType: "image.imported", entry: images.Entry{Name: name}, progress: progress}
	return a.run(ctx, func(ctx context.Context, use func(images.Staged) error) error {
		return l.intake.Import(ctx, archive, name, progress, use)
	})
}

// An arrival is one pull or import.
type arrival struct {
	*Library
	caller    auth.Principal
	field     string // of the request, which holds the name
	eventType string
	progress  images.Progress

	image store.Image
	entry images.Entry
}

// run adds the image that stage passes to its function.
func (a *arrival) run(ctx context.Context, stage func(context.Context, func(images.Staged) error) error) (Entry, error) {
	if err := a.caller.Require(auth.CatalogWrite); err != nil {
		return Entry{}, err
	}
	if err := images.CheckName(a.entry.Name); err != nil {
		return Entry{}, fault.Invalid.Errorf("%v", err).With("field", a.field)
	}
	a.image.ID = rand.Text()
	defer a.cleanUp(ctx)
	if err := a.begin(ctx); err != nil {
		return Entry{}, err
	}
	var touching sync.WaitGroup
	defer touching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	touching.Go(func() { a.keepAlive(ctx) })

	if err := stage(ctx, func(staged images.Staged) error { return a.keep(ctx, staged) }); err != nil {
		return Entry{}, err
	}
	return Entry{Entry: a.entry}, nil
}

func (a *arrival) update(ctx context.Context, change func(store.Queries) error) error {
	return a.db.Update(ctx, store.CatalogLock(a.caller.Tenant), change)
}

// begin takes one of the tenant's turns.
func (a *arrival) begin(ctx context.Context) error {
	return a.update(ctx, func(q store.Queries) error {
		if count, err := q.ArrivingImages(ctx, a.caller.Tenant); err != nil {
			return err
		} else if count >= maxArrivals {
			return fault.QuotaExceeded.Errorf("the tenant has %d pulls and imports under way, which is the limit; wait for one to end", count).With("limit", maxArrivals)
		}
		return q.BeginImage(ctx, a.caller.Tenant, a.image.ID, a.now())
	})
}

// keepAlive needn't act on a failure: an arrival that was swept can't commit.
func (a *arrival) keepAlive(ctx context.Context) {
	for ticks := time.Tick(a.touchInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			_ = a.db.TouchImage(ctx, a.image.ID, a.now())
		}
	}
}

// keep takes a staged image into the library.
func (a *arrival) keep(ctx context.Context, staged images.Staged) error {
	a.image.Digest, a.image.SizeBytes = staged.Digest, staged.SizeBytes
	a.entry.Digest, a.entry.SizeBytes = staged.Digest, staged.SizeBytes
	var known bool
	err := a.update(ctx, func(q store.Queries) error {
		entries, err := allOwn(ctx, q, a.caller.Tenant)
		if err != nil {
			return err
		}
		if known = images.Holds(entries, staged.Digest); known {
			return a.finish(ctx, q, entries)
		}
		return a.reserve(ctx, q)
	})
	if err != nil || known {
		return err
	}
	if a.image.Chunks, err = a.writeChunks(ctx, a.image.ID, staged, a.progress); err != nil {
		return err
	}
	if err := a.check(ctx); err != nil {
		return err
	}
	return a.update(ctx, func(q store.Queries) error {
		entries, err := allOwn(ctx, q, a.caller.Tenant)
		if err != nil {
			return err
		}
		// If another arrival of the same image was quicker, this copy is not needed.
		if !images.Holds(entries, staged.Digest) {
			if err := stillArriving(q.HoldImage(ctx, a.image)); err != nil {
				return err
			}
		}
		return a.finish(ctx, q, entries)
	})
}

// reserve counts the image against the quota, before any of it is stored.
func (a *arrival) reserve(ctx context.Context, q store.Queries) error {
	if err := stillArriving(q.DescribeImage(ctx, a.image)); err != nil {
		return err
	}
	used, err := q.ImageBytes(ctx, a.caller.Tenant)
	if err == nil && used > a.quota {
		return overQuota("the image", a.quota)
	}
	return err
}

func stillArriving(arriving bool, err error) error {
	if err == nil && !arriving {
		return fault.Unavailable.Errorf("the image was given up, as the database heard nothing of it for %s; try again", arrivalLease)
	}
	return err
}

// check installs what was stored on one node, so that no name is given to an
// image that nodes refuse.
func (a *arrival) check(ctx context.Context) error {
	err := sandbox.ErrUnavailable.Errorf("there is no node to check the image on; try again when one is up")
	nodes := a.nodes()
	for _, i := range mathrand.Perm(len(nodes)) {
		if _, err = nodes[i].Image(ctx, a.image.Digest); errors.Is(err, sandbox.ErrNotFound) {
			_, err = send(ctx, nodes[i], a.image.Digest, func(w io.Writer) error { return a.readChunks(ctx, a.image, w, a.progress) })
		}
		if !errors.Is(err, sandbox.ErrUnavailable) {
			break
		}
	}
	return err
}

func (a *arrival) finish(ctx context.Context, q store.Queries, entries []images.Entry) (err error) {
	a.entry.CreatedAt = a.now()
	a.entry, err = a.name(ctx, q, a.caller, entries, a.entry, a.eventType)
	return err
}

// cleanUp discards the copy unless it is held. The database decides that, since a
// commit that was reported as failed may have been made.
func (a *arrival) cleanUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	discarded, err := a.db.DiscardArrival(ctx, a.image.ID, a.now())
	if discarded {
		err = a.purgeChunks(ctx, a.image.ID)
	}
	if err != nil {
		a.log.WarnContext(ctx, "an unfinished image is left for the next sweep", "tenant", a.caller.Tenant, "error", err)
	}
}
