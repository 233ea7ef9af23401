package tools

import (
	"context"
	"errors"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// refusals are the classes of error after which nothing has reached a process.
var refusals = []fault.Code{fault.NotFound, fault.Forbidden, fault.Invalid, fault.ToolInvalid, fault.Code(sandbox.ErrRejected), fault.Code(sandbox.ErrGone)}

// AtMostOnce does something that has no id by which a node could know its repeat,
// such as giving input. A repeat that finds no stored reply is refused. Without a
// key, nothing is stored.
func AtMostOnce(ctx context.Context, operation *idempotency.Operation, act func() error) error {
	if !operation.Repeatable() {
		return act()
	}
	attempt := idempotency.NewID()
	if operation.Target() == "" {
		if err := operation.Aim(ctx, attempt); err != nil {
			return err
		}
	}
	if operation.Target() != attempt {
		return fault.Conflict.Errorf("an earlier request with this Idempotency-Key is under way or was cut short, and may have taken effect; look at the process before using a new key")
	}
	err := act()
	if err != nil && slices.Contains(refusals, fault.Public(err).Code) {
		return errors.Join(err, operation.Aim(ctx, ""))
	}
	return err
}
