package sandboxes

import (
	"context"
	"errors"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// FindRun returns an owner's run.
func FindRun(ctx context.Context, q store.Queries, tenant, owner, id string) (store.Run, error) {
	run, err := q.Run(ctx, tenant, owner, id)
	if errors.Is(err, store.ErrNoRecord) {
		return run, fault.NotFound.Errorf("there is no run %.140q; claim its lease first", id)
	}
	return run, err
}

// CheckEpoch refuses an epoch that is not a run's latest.
func CheckEpoch(run store.Run, epoch int64) error {
	if epoch != run.Epoch {
		return fault.StaleLease.Errorf("the run %q is at epoch %d, not %d: another worker has claimed it; stop working on it", run.ID, run.Epoch, epoch)
	}
	return nil
}

// HeldRun returns a run whose lease at an epoch is current.
func HeldRun(ctx context.Context, q store.Queries, tenant, owner, id string, epoch int64) (store.Run, error) {
	run, err := FindRun(ctx, q, tenant, owner, id)
	if err == nil {
		err = CheckEpoch(run, epoch)
	}
	if err == nil && !store.Now().Before(run.ExpiresAt) {
		err = fault.StaleLease.Errorf("the lease of the run %q has lapsed or been released; claim it again", id)
	}
	return run, err
}

// checkLease refuses a new sandbox whose lease is stale.
func checkLease(ctx context.Context, q store.Queries, record Record) error {
	if !record.Leased {
		return nil
	}
	_, err := HeldRun(ctx, q, record.Tenant, record.Owner, record.RunID, record.LeaseEpoch)
	return err
}

// Suspend releases the lease that a sandbox was made under, which destroys the
// run's sandboxes, and reports whether there is such a lease. It leaves a later one alone.
func (s *Service) Suspend(ctx context.Context, record Record, approvalID string) (bool, error) {
	if !record.Leased {
		return false, nil
	}
	ctx, cancel := cleanup(ctx)
	defer cancel()
	return true, s.Change(ctx, auth.Principal{Tenant: record.Tenant, Owner: record.Owner}, func(c *Change) error {
		run, err := FindRun(ctx, c.Queries, record.Tenant, record.Owner, record.RunID)
		if err != nil || run.Epoch != record.LeaseEpoch {
			return err
		}
		return c.Release(ctx, run, map[string]any{"approval_id": approvalID})
	})
}

// Release ends the lease of one of the caller's runs, and its sandboxes.
func (c *Change) Release(ctx context.Context, run store.Run, details map[string]any) error {
	if now := store.Now(); now.Before(run.ExpiresAt) {
		run.ExpiresAt, details["run_id"], details["lease_epoch"] = now, run.ID, run.Epoch
		c.Note("lease.released", details)
	}
	if err := c.SaveRun(ctx, run); err != nil {
		return err
	}
	return c.EndRun(ctx, run.ID, EndLeaseReleased)
}
