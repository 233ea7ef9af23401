package sandboxes

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/catalog"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Why a sandbox has ended. The values are public.
const (
	EndDestroyed     = "destroyed"
	EndIdle          = "idle"
	EndExpired       = "expired"
	EndLeaseReleased = "lease_released"
	EndLeaseLapsed   = "lease_lapsed"
	// EndFenced means that another worker has claimed the run.
	EndFenced = "fenced"
	// EndLost means that the sandbox has crashed, or that its node has restarted.
	EndLost            = "lost"
	EndShutdown        = "shutdown"
	EndEscapeSuspected = "escape_suspected"
	// EndFailed means that it never started.
	EndFailed = "failed"
)

// What a conversation can lose between two results. The values are public.
const (
	ResetProcesses = "processes"
	ResetWorkspace = "workspace"
)

// worseReset returns the greater of two losses.
func worseReset(a, b string) string {
	if a == ResetWorkspace || b == "" {
		return a
	}
	return b
}

// abandonedAfter is how long a start goes without a sign of life before it is
// taken that the replica which began it has died.
const abandonedAfter = 30 * time.Second

// Record is what the store keeps of a sandbox.
type Record = store.Sandbox

// Sandbox is a record, with its snapshot.
type Sandbox struct {
	Record
	Snapshot catalog.Resolved
}

func withSnapshot(record Record) (Sandbox, error) {
	s := Sandbox{Record: record}
	if err := json.Unmarshal([]byte(record.Resolved), &s.Snapshot); err != nil {
		return Sandbox{}, fmt.Errorf("the snapshot of the sandbox %s is damaged: %w", record.ID, err)
	}
	return s, nil
}

// ExpiresAt returns when the sandbox ends, whatever it is doing. An edit of its
// configuration or of its timeout can move that, but never past the handle's expiry.
func (s Sandbox) ExpiresAt() time.Time { return expiry(s.Record) }

func expiry(record Record) time.Time {
	at := record.CreatedAt.Add(record.MaximumLifetime)
	for _, other := range []time.Time{record.Deadline, record.TimeoutAt} {
		if !other.IsZero() && other.Before(at) {
			at = other
		}
	}
	return at
}

// due returns the reason for which a live sandbox must end now, if any. It is the
// rule of which [store.Queries.DueSandboxes] is the index. Only a node can be
// sure of [EndIdle].
func due(record Record, now time.Time) string {
	switch {
	case record.Leased && record.Run.Epoch > record.LeaseEpoch:
		return EndFenced
	case record.Leased && (record.Run.Epoch != record.LeaseEpoch || !now.Before(record.Run.ExpiresAt)):
		return EndLeaseLapsed
	case !now.Before(expiry(record)):
		return EndExpired
	case record.State == store.Starting && now.Sub(record.ActiveAt) >= abandonedAfter:
		return EndFailed
	case record.State == store.Running && now.Sub(record.ActiveAt) >= record.IdleTimeout:
		return EndIdle
	}
	return ""
}

// certainlyDue is due, for those reasons that the record alone settles.
func certainlyDue(record Record) string {
	if reason := due(record, store.Now()); reason != EndIdle {
		return reason
	}
	return ""
}

func handleOf(record Record) sandbox.Handle {
	return sandbox.Handle{
		EnvironmentID: record.ID, TenantID: record.Tenant, RunID: record.RunID, LeaseEpoch: record.LeaseEpoch,
		CreatedAt: record.CreatedAt, ExpiresAt: record.Deadline,
	}
}

// eventBy returns an event of a sandbox, in which a caller acted.
func eventBy(caller auth.Principal, record Record, eventType string, details map[string]any) store.Event {
	event := caller.Event(eventType, details)
	event.Tenant, event.Owner, event.SandboxID = record.Tenant, record.Owner, record.ID
	return event
}

func errGone(record Record) error {
	return fault.Code(sandbox.ErrGone).Errorf("the sandbox %s has ended (%s); create a new one", record.ID, record.EndReason).
		With("sandbox_id", record.ID).With("end_reason", record.EndReason)
}
