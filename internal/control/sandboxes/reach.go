package sandboxes

import (
	"context"
	"errors"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// live is a running sandbox, with the way to it.
type live struct {
	Sandbox
	node   sandbox.Node
	handle sandbox.Handle
}

// reach returns the running sandbox at an address. It makes none.
func (s *Service) reach(ctx context.Context, caller auth.Principal, address Address) (live, error) {
	record, err := s.find(ctx, caller, address)
	if err != nil {
		return live{}, err
	}
	return s.connect(ctx, record)
}

// open is reach, but gives a conversation a new sandbox if it has none.
func (s *Service) open(ctx context.Context, caller auth.Principal, address Address) (live, error) {
	if address.ConversationID == "" {
		return s.reach(ctx, caller, address)
	}
	record, _, err := s.create(ctx, caller, idempotency.NewID(), Request{ConversationID: address.ConversationID, ConfigurationID: address.ConfigurationID})
	if err != nil {
		return live{}, err
	}
	return s.connect(ctx, record)
}

func (s *Service) connect(ctx context.Context, record Record) (box live, err error) {
	if record, err = s.start(ctx, record, nil); err != nil {
		return live{}, err
	}
	if record.State == store.Ended {
		return live{}, errGone(record)
	}
	if box.Sandbox, err = withSnapshot(record); err != nil {
		return live{}, err
	}
	box.handle = handleOf(record)
	box.node, err = s.config.Nodes.Client(record.NodeID)
	return box, err
}

// learn returns the error of a call to a node, after ending the record if the
// error shows that the sandbox is no more.
func (s *Service) learn(ctx context.Context, record Record, err error) error {
	why, escaped := vanished, errors.Is(err, sandbox.ErrEscapeSuspected)
	if escaped {
		why = because(EndEscapeSuspected)
		s.config.Log.ErrorContext(ctx, "sandbox escape suspected", "alert", sandbox.ErrEscapeSuspected, "sandbox", record.ID, "tenant", record.Tenant, "error", err)
	} else if !errors.Is(err, sandbox.ErrGone) {
		return err
	}
	ctx, cancel := cleanup(ctx)
	defer cancel()
	if ended, endErr := s.endIf(ctx, record, why); endErr == nil && !escaped {
		return errGone(ended)
	}
	return err
}
