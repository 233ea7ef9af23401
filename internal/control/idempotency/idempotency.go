// Package idempotency lets a caller repeat a request, on any replica, and have it
// take effect once.
//
// It takes no lock that a crash could leave behind. A key stands for an id, and a
// service names what it makes after that id, so that a repeat finds what the first
// attempt made, even one that is still under way or was cut short. A stored reply
// spares the service the repeat altogether.
package idempotency

import (
	"context"
	"crypto/sha256"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// Retention is how long a key is remembered.
const Retention = 24 * time.Hour

// NewID returns an id that sorts after those made before it.
func NewID() string { return uuid.Must(uuid.NewV7()).String() }

// Derive returns the id of one of the things that are made under another id. It is
// a UUIDv7 of the same instant, and always the same for one label.
func Derive(id, label string) string {
	derived := uuid.NewHash(sha256.New(), uuid.Nil, []byte(id+"/"+label), 7)
	if parent, err := uuid.Parse(id); err == nil {
		copy(derived[:6], parent[:6])
	}
	return derived.String()
}

// Operation is one request, with all of its repeats.
type Operation struct {
	// db is nil for a request without a key.
	db     *store.Store
	record store.Operation
}

// Once returns the operation of a request that has no key, and so no repeats.
func Once() *Operation { return Named(NewID()) }

// Named returns the operation of a request that has an id of its own, in place of a key.
func Named(id string) *Operation { return &Operation{record: store.Operation{ID: id}} }

// Begin returns the operation that a caller's key stands for. The fingerprint
// tells a repeat from a different request.
func Begin(ctx context.Context, db *store.Store, caller auth.Principal, key, fingerprint string) (*Operation, error) {
	if err := fault.CheckText("Idempotency-Key", key, 255); err != nil {
		return nil, err
	}
	record := store.Operation{Tenant: caller.Tenant, Owner: caller.Owner, Key: key, ID: NewID(), Fingerprint: fingerprint, CreatedAt: store.Now()}
	o := &Operation{db: db, record: record}
	if err := db.BeginOperation(ctx, record); err != nil {
		return nil, err
	}
	if err := o.reload(ctx); err != nil {
		return nil, err
	}
	if o.record.Fingerprint != fingerprint {
		return nil, fault.KeyReused.Errorf("the Idempotency-Key %q was used for a different request; use a new key for each request, and the same one for its retries", key)
	}
	return o, nil
}

func (o *Operation) reload(ctx context.Context) error {
	record, err := o.db.Operation(ctx, o.record.Tenant, o.record.Owner, o.record.Key)
	if errors.Is(err, store.ErrNoRecord) {
		return fault.Unavailable.Errorf("another request with this Idempotency-Key has just been refused; try again")
	} else if err != nil {
		return err
	}
	o.record = record
	return nil
}

// ID is the same for every repeat.
func (o *Operation) ID() string { return o.record.ID }

// Repeatable reports whether the caller gave a key, and so may be back.
func (o *Operation) Repeatable() bool { return o.db != nil }

// Target returns the sandbox that an attempt has chosen to act on, if any.
func (o *Operation) Target() string { return o.record.Target }

// Aim proposes a target in place of the present one. If another attempt was
// quicker, its choice stands: read [Operation.Target] afterwards.
func (o *Operation) Aim(ctx context.Context, target string) error {
	if o.db != nil {
		if won, err := o.db.RetargetOperation(ctx, o.record, target); err != nil {
			return err
		} else if !won {
			return o.reload(ctx)
		}
	}
	o.record.Target = target
	return nil
}

// Reply returns the reply of an attempt that succeeded, or nil.
func (o *Operation) Reply() *store.Reply { return o.record.Reply }

// Complete stores the reply to a repeatable operation.
func (o *Operation) Complete(ctx context.Context, reply store.Reply) error {
	return o.db.CompleteOperation(ctx, o.record, reply)
}

// Abandon frees the key of a repeatable operation that was refused before it
// acted, for the corrected request to use. After a repeat it does nothing, as the
// other attempt may have acted.
func (o *Operation) Abandon(ctx context.Context) error { return o.db.DropOperation(ctx, o.record) }
