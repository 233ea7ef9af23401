//go:build linux

package store_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

// The service's own suite puts the other queries to both databases.
func TestApprovalsComeBackWholeAndInPages(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		db, now := open(t), store.Now()
		var want, got []store.Approval
		for i := range 5 {
			a := store.Approval{
				ID: fmt.Sprint("a", i), Tenant: "acme", Owner: "ada", Tool: "tool", Digest: "digest", Arguments: `{"text":"\u0000 é"}`,
				Reasons: []string{"network"}, Destinations: []string{"api.example.com:443"}, SandboxID: "box", ConversationID: "chat", RunID: "job",
				CreatedAt: now, ExpiresAt: now.Add(time.Hour), State: "pending",
			}
			must(t, db.AddApproval(t.Context(), a))
			if i%2 == 0 {
				a.State, a.DecidedBy, a.DecisionReason, a.UsedBy = "approved", "boss", "fine", "command"
				a.DecidedAt, a.UsedAt, a.ClosedAt = now.Add(time.Second), now.Add(2*time.Second), now.Add(3*time.Second)
				must(t, db.SaveApproval(t.Context(), a))
				want = append(want, a)
			}
		}
		for _, after := range []string{"", "a2"} {
			page, err := db.Approvals(t.Context(), store.ApprovalFilter{Tenant: "acme", State: "approved", Now: now.Add(2 * time.Hour)}, store.Page{After: after, Limit: 2})
			must(t, err)
			got = append(got, page...)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	})
}
