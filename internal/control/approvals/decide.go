package approvals

import (
	"cmp"
	"context"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

const maxReasonBytes = 1024

// Decide makes a pending approval [Approved] or [Denied]. Repeating a decision
// succeeds, and changes nothing. The reason may be empty.
func (s *Service) Decide(ctx context.Context, caller auth.Principal, id string, verdict State, reason string) (Approval, error) {
	in, err := viewOf(caller)
	if err := cmp.Or(caller.Require(auth.ApprovalDecide), err, fault.CheckText("reason", reason, maxReasonBytes)); err != nil {
		return Approval{}, err
	}
	return s.change(ctx, in, id, func(record *store.Approval, now time.Time) (*store.Event, error) {
		switch state := stateAt(*record, now); {
		case state == verdict:
			return nil, nil
		case state == Approved && record.UsedAt.IsZero():
			return nil, fault.Conflict.Errorf("the approval %s is approved already; to take that back, cancel it", id).With("state", state)
		case state != Pending:
			return nil, tooLate(*record, state)
		}
		record.State, record.DecidedAt, record.DecidedBy, record.DecisionReason = string(verdict), now, caller.Owner, reason
		if verdict != Approved {
			record.ClosedAt = now
		}
		return new(about(*record, caller.Event("approval."+string(verdict), map[string]any{"reason": reason}))), nil
	})
}

// Cancel withdraws an approval that has not been used.
func (s *Service) Cancel(ctx context.Context, caller auth.Principal, id string) (Approval, error) {
	in, err := viewOf(caller)
	if err != nil {
		return Approval{}, err
	}
	return s.change(ctx, in, id, func(record *store.Approval, now time.Time) (*store.Event, error) {
		switch state := stateAt(*record, now); {
		case state == Cancelled:
			return nil, nil
		case state == Expired || !record.ClosedAt.IsZero():
			return nil, tooLate(*record, state)
		}
		record.State, record.ClosedAt = string(Cancelled), now
		return new(about(*record, caller.Event("approval.cancelled", nil))), nil
	})
}

func tooLate(record store.Approval, state State) error {
	end := "is " + string(state)
	if !record.UsedAt.IsZero() {
		end = "has been used"
	}
	return fault.Conflict.Errorf("the approval %s %s, which is final; if the call is still wanted, its caller must ask again", record.ID, end).With("state", state)
}
