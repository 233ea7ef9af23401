package approvals

import (
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// Call is what an approval covers.
type Call struct {
	Tool string
	// Arguments is a JSON object, for the person who decides.
	Arguments []byte
	// Digest stands for the exact arguments, and the place where they apply.
	Digest string
	// Reasons holds network, package_install or tool.
	Reasons []string
	// Destinations, as host:port, are all that the approval grants.
	Destinations                     []string
	SandboxID, ConversationID, RunID string
}

// State is where an approval stands. The values are public.
type State string

// The states. One that has been used stays approved.
const (
	Pending   State = "pending"
	Approved  State = "approved"
	Denied    State = "denied"
	Expired   State = "expired"
	Cancelled State = "cancelled"
)

// Approval is a call, and what has become of it.
type Approval struct {
	Call
	ID, Owner            string
	State                State
	CreatedAt, ExpiresAt time.Time

	DecidedAt                 time.Time
	DecidedBy, DecisionReason string
	UsedAt                    time.Time
	// UsedBy is the use that redeemed it.
	UsedBy string
}

// hasLapsed reports whether an approval has expired, though its record doesn't say so yet.
func hasLapsed(record store.Approval, now time.Time) bool {
	return record.ClosedAt.IsZero() && !now.Before(record.ExpiresAt)
}

func stateAt(record store.Approval, now time.Time) State {
	if hasLapsed(record, now) {
		return Expired
	}
	return State(record.State)
}

func approvalAt(r store.Approval, now time.Time) Approval {
	return Approval{
		Tool: r.Tool, Arguments: []byte(r.Arguments), Digest: r.Digest, Reasons: r.Reasons, Destinations: r.Destinations,
		SandboxID: r.SandboxID, ConversationID: r.ConversationID, RunID: r.RunID,
		ID: r.ID, Owner: r.Owner, State: stateAt(r, now), CreatedAt: r.CreatedAt, ExpiresAt: r.ExpiresAt,
		DecidedAt: r.DecidedAt, DecidedBy: r.DecidedBy, DecisionReason: r.DecisionReason, UsedAt: r.UsedAt, UsedBy: r.UsedBy,
	}
}

// about puts an event in the trails of an approval's owner and its sandbox, whoever acted.
func about(record store.Approval, event store.Event) store.Event {
	if event.Details == nil {
		event.Details = map[string]any{}
	}
	event.Tenant, event.Owner, event.SandboxID, event.Details["approval_id"] = record.Tenant, record.Owner, record.SandboxID, record.ID
	return event
}
