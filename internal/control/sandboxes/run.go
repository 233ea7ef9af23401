package sandboxes

import (
	"context"
	"errors"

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
