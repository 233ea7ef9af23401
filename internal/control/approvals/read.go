package approvals

import (
	"context"
	"errors"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// A view is a tenant's approvals, or those of one owner in it.
type view struct{ tenant, owner string }

// viewOf returns what a caller sees. A delegate that acts for a user lends that
// user its scopes, so it sees only the user's own, or each could decide for all.
func viewOf(caller auth.Principal) (view, error) {
	decides := caller.Require(auth.ApprovalDecide) == nil
	switch {
	case decides && caller.Delegate == "":
		return view{tenant: caller.Tenant}, nil
	case decides:
		return view{caller.Tenant, caller.Owner}, nil
	}
	return view{caller.Tenant, caller.Owner}, caller.Require(auth.SandboxExecute)
}

func (v view) find(ctx context.Context, q store.Queries, id string) (store.Approval, error) {
	record, err := q.Approval(ctx, id)
	if errors.Is(err, store.ErrNoRecord) || err == nil && (record.Tenant != v.tenant || v.owner != "" && record.Owner != v.owner) {
		return store.Approval{}, fault.NotFound.Errorf("there is no approval %.80q; check the id, and that it is this credential's to see", id)
	}
	return record, err
}

// Filter picks among the approvals that a caller may see.
type Filter struct {
	// State is empty for any.
	State       State
	NewestFirst bool
}

// List returns a page of what the caller sees, oldest first. The state may be empty.
func (s *Service) List(ctx context.Context, caller auth.Principal, filter Filter, page store.Page) ([]Approval, error) {
	in, err := viewOf(caller)
	if err != nil {
		return nil, err
	}
	now := store.Now()
	records, err := s.db.Approvals(ctx, store.ApprovalFilter{Tenant: in.tenant, Owner: in.owner, State: string(filter.State), Now: now, NewestFirst: filter.NewestFirst}, page)
	list := make([]Approval, len(records))
	for i, record := range records {
		list[i] = approvalAt(record, now)
	}
	return list, err
}

// Get returns an approval as it stands.
func (s *Service) Get(ctx context.Context, caller auth.Principal, id string) (Approval, error) {
	in, err := viewOf(caller)
	if err != nil {
		return Approval{}, err
	}
	record, err := in.find(ctx, s.db.Queries, id)
	if err != nil {
		return Approval{}, err
	}
	return approvalAt(record, store.Now()), nil
}

// Await is [Service.Get], once the approval is no longer pending or patience has run out.
func (s *Service) Await(ctx context.Context, caller auth.Principal, id string, patience time.Duration) (Approval, error) {
	approval, err := s.Get(ctx, caller, id)
	if err != nil || approval.State != Pending || patience <= 0 {
		return approval, err
	}
	waiting, cancel := context.WithTimeout(s.waiting, min(patience, time.Until(approval.ExpiresAt)))
	defer cancel()
	// Any replica may take the decision, so only the database can tell of it.
	for state, pause := string(Pending), 50*time.Millisecond; State(state) == Pending && waiting.Err() == nil; pause = min(pause*5/4, time.Second) {
		select {
		case <-time.After(pause):
		case <-waiting.Done():
		case <-ctx.Done():
		}
		if state, err = s.db.ApprovalState(ctx, id); err != nil {
			break // Get says why, in the caller's terms.
		}
	}
	return s.Get(ctx, caller, id)
}

// StopWaiting has [Service.Await] answer at once from now on, so that it holds up no shutdown.
func (s *Service) StopWaiting() { s.stopWaiting() }
