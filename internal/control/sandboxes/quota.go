package sandboxes

import (
	"context"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// checkQuota refuses a new sandbox for which there is no room. Under the tenant's
// lock, that is exact.
func (s *Service) checkQuota(ctx context.Context, q store.Queries, record Record) error {
	full := func(whose, what string, limit int64) error {
		setting := what + "_per_" + whose
		return fault.QuotaExceeded.Errorf("the %s has its quota of %d %s; delete one, or have the operator raise quota.%s", whose, limit, what, setting).
			With("quota", setting).With("limit", limit)
	}
	quota := s.config.Quota
	switch ofTenant, ofOwner, err := q.CountSandboxes(ctx, record.Tenant, record.Owner); {
	case err != nil:
		return err
	case ofTenant >= quota.SandboxesPerTenant:
		return full("tenant", "sandboxes", quota.SandboxesPerTenant)
	case ofOwner >= quota.SandboxesPerOwner:
		return full("owner", "sandboxes", quota.SandboxesPerOwner)
	case !record.VolumeIsNew:
		return nil
	}
	workspaces, err := q.CountWorkspaces(ctx, record.Tenant)
	if err == nil && workspaces >= quota.WorkspacesPerTenant {
		return full("tenant", "workspaces", quota.WorkspacesPerTenant)
	}
	return err
}
