// Package leases says which worker drives a run. A claim raises the run's epoch
// and, in the same transaction, ends every sandbox of the epochs before.
package leases

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

const (
	defaultTTL    = 30 * time.Second
	maxTTLSeconds = 3600
)

// Service is safe for concurrent use. A run belongs to the owner who claimed it.
type Service struct {
	db        *store.Store
	sandboxes *sandboxes.Service
}

// New returns the service.
func New(db *store.Store, sandboxes *sandboxes.Service) *Service {
	return &Service{db: db, sandboxes: sandboxes}
}

// ttlOf returns zero for a time that isn't given.
func ttlOf(seconds *int64) (time.Duration, error) {
	if seconds == nil {
		return 0, nil
	} else if *seconds < 1 || *seconds > maxTTLSeconds {
		return 0, fault.Field("ttl_seconds", "is %d; it must be from 1 to %d", *seconds, maxTTLSeconds)
	}
	return time.Duration(*seconds) * time.Second, nil
}

// Claim takes a run's lease, from whoever holds it. A zero deadline keeps the run's own.
func (s *Service) Claim(ctx context.Context, caller auth.Principal, operation *idempotency.Operation, id string, ttlSeconds *int64, deadline time.Time) (run store.Run, err error) {
	ttl, err := ttlOf(ttlSeconds)
	if !deadline.IsZero() && deadline.Before(time.Now()) {
		err = fault.Field("deadline", "has passed; give a time in the future, or leave it out")
	}
	if err := cmp.Or(caller.Require(auth.SandboxManage), fault.CheckName("run_id", id), err); err != nil {
		return run, err
	}
	err = s.sandboxes.Change(ctx, caller, func(c *sandboxes.Change) (err error) {
		run, err = c.Run(ctx, caller.Tenant, caller.Owner, id)
		if err != nil && !errors.Is(err, store.ErrNoRecord) || run.OperationID == operation.ID() {
			return err
		}
		run.Tenant, run.Owner, run.ID, run.OperationID = caller.Tenant, caller.Owner, id, operation.ID()
		run.Epoch, run.TTL = run.Epoch+1, cmp.Or(ttl, defaultTTL)
		if run.ExpiresAt = store.Now().Add(run.TTL); !deadline.IsZero() {
			run.Deadline = deadline.UTC().Truncate(time.Microsecond)
		}
		c.Note("lease.claimed", map[string]any{"run_id": id, "lease_epoch": run.Epoch})
		return cmp.Or(c.SaveRun(ctx, run), c.EndRun(ctx, id, sandboxes.EndFenced))
	})
	return run, err
}

// Renew extends a lease that is current. Without a time, it takes the last one given.
func (s *Service) Renew(ctx context.Context, caller auth.Principal, id string, epoch int64, ttlSeconds *int64) (run store.Run, err error) {
	ttl, err := ttlOf(ttlSeconds)
	if err := cmp.Or(caller.Require(auth.SandboxManage), checkEpoch(epoch), err); err != nil {
		return run, err
	}
	err = s.sandboxes.Change(ctx, caller, func(c *sandboxes.Change) (err error) {
		if run, err = sandboxes.HeldRun(ctx, c.Queries, caller.Tenant, caller.Owner, id, epoch); err != nil {
			return err
		}
		run.TTL = cmp.Or(ttl, run.TTL)
		run.ExpiresAt = store.Now().Add(run.TTL)
		return c.SaveRun(ctx, run)
	})
	return run, err
}

// Release gives up the latest lease, and destroys its sandboxes. It succeeds on
// one that has lapsed or been released.
func (s *Service) Release(ctx context.Context, caller auth.Principal, id string, epoch int64) error {
	if err := cmp.Or(caller.Require(auth.SandboxManage), checkEpoch(epoch)); err != nil {
		return err
	}
	return s.sandboxes.Change(ctx, caller, func(c *sandboxes.Change) error {
		run, err := sandboxes.FindRun(ctx, c.Queries, caller.Tenant, caller.Owner, id)
		if err := cmp.Or(err, sandboxes.CheckEpoch(run, epoch)); err != nil {
			return err
		}
		return c.Release(ctx, run, map[string]any{})
	})
}

// Get returns a run, with its latest lease.
func (s *Service) Get(ctx context.Context, caller auth.Principal, id string) (store.Run, error) {
	if err := caller.Require(auth.SandboxRead); err != nil {
		return store.Run{}, err
	}
	return sandboxes.FindRun(ctx, s.db.Queries, caller.Tenant, caller.Owner, id)
}

func checkEpoch(epoch int64) error {
	if epoch < 1 {
		return fault.Field("lease_epoch", "is missing or below 1; give the epoch that the claim returned")
	}
	return nil
}
