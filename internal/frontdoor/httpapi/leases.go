package httpapi

import (
	"net/http"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

const leasePath = "/v1/runs/{run_id}/lease"

type runParameters struct {
	RunID string `path:"run_id" doc:"Chosen by the caller: up to 128 letters, digits or ._:@-"`
}

type releaseParameters struct {
	RunID      string `path:"run_id"`
	LeaseEpoch int64  `query:"lease_epoch" required:"true"`
}

type leaseClaim struct {
	TTLSeconds *int64    `json:"ttl_seconds,omitempty" doc:"From 1 to 3600; 30 by default."`
	Deadline   time.Time `json:"deadline,omitzero" doc:"When the whole run must be over. No command runs past it."`
}

type leaseRenewal struct {
	LeaseEpoch int64  `json:"lease_epoch"`
	TTLSeconds *int64 `json:"ttl_seconds,omitempty" doc:"By default the last one given."`
}

type lease struct {
	RunID      string     `json:"run_id"`
	LeaseEpoch int64      `json:"lease_epoch"`
	TTLSeconds int64      `json:"ttl_seconds"`
	ExpiresAt  time.Time  `json:"expires_at" doc:"In the past, for a lease that has lapsed or been released."`
	Deadline   *time.Time `json:"deadline"`
}

func replyWithLease(run store.Run, err error) (*reply[lease], error) {
	return replyWith(lease{RunID: run.ID, LeaseEpoch: run.Epoch, TTLSeconds: int64(run.TTL.Seconds()), ExpiresAt: run.ExpiresAt, Deadline: timeOrNull(run.Deadline)}, err)
}

func (a *api) addLeaseRoutes() {
	handleJSON(a, route{
		pattern: "POST " + leasePath, id: "claimLease", summary: "Claim a run, and end the sandboxes of whoever held it", scope: auth.SandboxManage, status: http.StatusCreated,
	}, func(c *call, p *runParameters, body leaseClaim) (*reply[lease], error) {
		return replyWithLease(a.Leases.Claim(c, c.caller, c.operation, p.RunID, body.TTLSeconds, body.Deadline))
	})
	handleJSON(a, route{pattern: "PUT " + leasePath, id: "renewLease", summary: "Renew a lease", scope: auth.SandboxManage},
		func(c *call, p *runParameters, body leaseRenewal) (*reply[lease], error) {
			return replyWithLease(a.Leases.Renew(c, c.caller, p.RunID, body.LeaseEpoch, body.TTLSeconds))
		})
	handle(a, route{pattern: "DELETE " + leasePath, id: "releaseLease", summary: "Release a lease, and destroy its sandboxes", scope: auth.SandboxManage},
		func(c *call, p *releaseParameters) (*nothing, error) {
			return nil, a.Leases.Release(c, c.caller, p.RunID, p.LeaseEpoch)
		})
	handle(a, route{pattern: "GET " + leasePath, id: "getLease", summary: "Read a run's latest lease", scope: auth.SandboxRead},
		func(c *call, p *runParameters) (*reply[lease], error) {
			return replyWithLease(a.Leases.Get(c, c.caller, p.RunID))
		})
}
