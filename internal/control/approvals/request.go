package approvals

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// What one owner may have.
const (
	maxPending = 100
	// maxClosed keeps a loop of requests and cancellations from filling the database.
	maxClosed = 1000
	// maxArguments holds the longest command, however it is escaped.
	maxArguments sandbox.Bytes = 512 << 10
)

func (c Call) check() error {
	if sandbox.Bytes(len(c.Arguments)) > maxArguments {
		return fault.TooLarge.Errorf("the call's arguments are over %s, which is more than an approval shows; put the data in a file", maxArguments)
	}
	// Of a name that is given twice, the person could read one value and the tool another.
	if arguments := jsontext.Value(c.Arguments); !arguments.IsValid() || arguments.Kind() != '{' {
		return fault.ToolInvalid.Errorf("the call's arguments can't be shown for approval; give a JSON object, in UTF-8, with each name once")
	}
	return nil
}

// Request asks for a decision on a caller's call, under an id. It is idempotent on
// that id, and gives a call the approval that it has already, pending or unused.
func (s *Service) Request(ctx context.Context, caller auth.Principal, id string, call Call) (Approval, error) {
	if err := caller.Require(auth.SandboxExecute); err != nil {
		return Approval{}, err
	}
	if err := call.check(); err != nil {
		return Approval{}, err
	}
	var record store.Approval
	if err := s.db.Update(ctx, lockOf(caller.Tenant), func(q store.Queries) (err error) {
		if record, err = earlier(ctx, q, caller, id, call); !errors.Is(err, store.ErrNoRecord) {
			return err
		}
		now := store.Now()
		record = store.Approval{
			ID: id, Tenant: caller.Tenant, Owner: caller.Owner, State: string(Pending), CreatedAt: now, ExpiresAt: now.Add(s.config.Expiry),
			Tool: call.Tool, Arguments: string(call.Arguments), Digest: call.Digest, Reasons: call.Reasons, Destinations: call.Destinations,
			SandboxID: call.SandboxID, ConversationID: call.ConversationID, RunID: call.RunID,
		}
		return s.add(ctx, q, caller, record)
	}); err != nil {
		return Approval{}, err
	}
	return approvalAt(record, store.Now()), nil
}

// earlier returns the approval that a request has already, or [store.ErrNoRecord] if there is room for a new one.
func earlier(ctx context.Context, q store.Queries, caller auth.Principal, id string, call Call) (store.Approval, error) {
	record, err := q.Approval(ctx, id)
	if err == nil && (record.Tenant != caller.Tenant || record.Owner != caller.Owner || record.Digest != call.Digest) {
		return record, fault.Conflict.Errorf("this request has asked for the approval of another call; repeat it under a new Idempotency-Key")
	} else if !errors.Is(err, store.ErrNoRecord) {
		return record, err
	}
	pending, err := q.OpenApprovals(ctx, caller.Tenant, caller.Owner, store.Now())
	switch same := slices.IndexFunc(pending, func(ref store.ApprovalRef) bool { return ref.Digest == call.Digest }); {
	case err != nil:
		return record, err
	case same >= 0:
		return q.Approval(ctx, pending[same].ID)
	case len(pending) >= maxPending:
		return record, fault.QuotaExceeded.Errorf("%d of this owner's approvals are pending or unused; have some decided, use them, or cancel them", maxPending).With("limit", maxPending)
	}
	return record, store.ErrNoRecord
}

func (s *Service) add(ctx context.Context, q store.Queries, caller auth.Principal, record store.Approval) error {
	if err := q.TrimApprovals(ctx, record.Tenant, record.Owner, maxClosed); err != nil {
		return err
	}
	if err := q.AddApproval(ctx, record); err != nil {
		return err
	}
	for _, webhook := range s.config.Webhooks {
		if !webhook.serves(record.Tenant) {
			continue
		}
		if err := q.AddNotice(ctx, store.Notice{ApprovalID: record.ID, Webhook: webhook.id, DueAt: record.CreatedAt}); err != nil {
			return err
		}
	}
	return q.AppendEvents(ctx, about(record, caller.Event(requestedEvent,
		map[string]any{"tool": record.Tool, "reasons": record.Reasons, "destinations": append([]string{}, record.Destinations...)})))
}

// Redeem uses up the caller's approval of a call, or returns it as [Pending]. The
// same use may redeem it again. Any other outcome is NotFound, ApprovalDenied or ApprovalInvalid.
func (s *Service) Redeem(ctx context.Context, caller auth.Principal, id, use string, call Call) (Approval, error) {
	if err := caller.Require(auth.SandboxExecute); err != nil {
		return Approval{}, err
	}
	// Whatever else the caller may see, it uses only its own.
	return s.change(ctx, view{caller.Tenant, caller.Owner}, id, func(record *store.Approval, now time.Time) (*store.Event, error) {
		state := stateAt(*record, now)
		invalid := func(cause string) error {
			return fault.ApprovalInvalid.Errorf("the approval %s %s; for a new one, leave approval_id out", id, cause).With("approval_id", id).With("state", state)
		}
		switch used := !record.UsedAt.IsZero(); {
		case record.Digest != call.Digest:
			return nil, invalid("is for a call with other arguments, or in another place; repeat that call exactly as it was")
		case state == Pending, used && record.UsedBy == use:
			return nil, nil
		case used:
			return nil, invalid("has been used")
		case state == Denied:
			return nil, denial(*record)
		case state != Approved:
			return nil, invalid("is " + string(state))
		}
		record.UsedAt, record.UsedBy, record.ClosedAt = now, use, now
		event := about(*record, caller.Event("approval.used", map[string]any{"used_by": use}))
		// A run that was suspended has a new sandbox by now.
		if call.SandboxID != "" {
			event.SandboxID = call.SandboxID
		}
		return &event, nil
	})
}

func denial(record store.Approval) error {
	const fix = "do without it, or ask what would be allowed"
	if record.DecisionReason == "" {
		return fault.ApprovalDenied.Errorf("the call was denied; %s", fix).With("approval_id", record.ID)
	}
	return fault.ApprovalDenied.Errorf("the call was denied, with the reason %q; %s", record.DecisionReason, fix).With("approval_id", record.ID).With("reason", record.DecisionReason)
}
