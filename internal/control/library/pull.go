package library

import (
	"context"
	"slices"
	"sync"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// maxDecisions caps the egress decisions of one pull that the audit trail gets.
const maxDecisions = 64

// Pull adds an image from a registry, under the name ref. It goes through the
// outbound guard, anonymously, unless the operator trusts the registry for the tenant.
func (l *Library) Pull(ctx context.Context, caller auth.Principal, ref string, progress images.Progress) (Entry, error) {
	a := &arrival{Library: l, caller: caller, field: "reference", eventType: "image.pulled", entry: images.Entry{Name: ref}, progress: progress}
	return a.run(ctx, func(ctx context.Context, use func(images.Staged) error) error {
		if i := slices.IndexFunc(l.credentials, func(c images.Credential) bool { return c.Serves(caller.Tenant, ref) }); i >= 0 {
			return l.intake.PullTrusted(ctx, ref, l.credentials[i], l.secrets, progress, use)
		}
		network := l.network
		network.Log, network.OnDecision = l.log.With("tenant", caller.Tenant), l.auditor(caller, ref)
		guard, err := egress.New(l.listed, network)
		if err != nil {
			return err
		}
		return l.intake.PullGuarded(ctx, ref, guard, progress, use)
	})
}

// auditor returns a function that puts each distinct decision of a pull in the audit trail.
func (l *Library) auditor(caller auth.Principal, ref string) func(context.Context, egress.Decision) {
	var mu sync.Mutex
	seen := map[string]bool{}
	return func(ctx context.Context, d egress.Decision) {
		mu.Lock()
		defer mu.Unlock()
		if seen[d.String()] || len(seen) == maxDecisions {
			return
		}
		seen[d.String()] = true
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		event := caller.Event("image.egress", map[string]any{"name": ref, "host": d.Host, "port": d.Port, "outcome": d.Outcome, "reason": d.Reason})
		if err := l.db.Update(ctx, store.CatalogLock(caller.Tenant), func(q store.Queries) error { return q.AppendEvents(ctx, event) }); err != nil {
			l.log.ErrorContext(ctx, "can't audit an egress decision", "tenant", caller.Tenant, "error", err)
		}
	}
}
