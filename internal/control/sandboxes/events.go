package sandboxes

import (
	"context"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// EventQuery asks for a page of an audit trail.
type EventQuery struct {
	// Type narrows the list, if it is set.
	Type string
	// After is the id of the last event seen, or zero.
	After       int64
	NewestFirst bool
	Limit       int
}

// Events returns a page of one sandbox's trail or, with the zero address, of all
// that the caller may see.
func (s *Service) Events(ctx context.Context, caller auth.Principal, address Address, query EventQuery) ([]store.Event, error) {
	if err := caller.Require(auth.SandboxRead); err != nil {
		return nil, err
	}
	filter := store.EventFilter{
		Tenant: caller.Tenant, Owner: visibleOwner(caller), Type: query.Type, After: query.After, NewestFirst: query.NewestFirst, Limit: query.Limit,
	}
	if address != (Address{}) {
		record, err := s.find(ctx, caller, address)
		if err != nil {
			return nil, err
		}
		filter.SandboxID = record.ID
	}
	return s.db.Events(ctx, filter)
}
