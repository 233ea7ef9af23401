package sandboxes

import (
	"context"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// SetTimeout has a sandbox end so long from now, whether that is sooner or later
// than it would have. Its configuration's maximum lifetime still holds.
func (s *Service) SetTimeout(ctx context.Context, caller auth.Principal, address Address, timeout time.Duration) (Sandbox, error) {
	return s.moveTimeout(ctx, caller, address, timeout, func(Record, time.Time) bool { return true })
}

// ExtendTimeout is [Service.SetTimeout], but never brings the end closer.
func (s *Service) ExtendTimeout(ctx context.Context, caller auth.Principal, address Address, timeout time.Duration) (Sandbox, error) {
	return s.moveTimeout(ctx, caller, address, timeout, func(record Record, to time.Time) bool {
		return !record.TimeoutAt.IsZero() && to.After(record.TimeoutAt)
	})
}

func (s *Service) moveTimeout(ctx context.Context, caller auth.Principal, address Address, timeout time.Duration, wanted func(Record, time.Time) bool) (Sandbox, error) {
	if err := caller.Require(auth.SandboxManage); err != nil {
		return Sandbox{}, err
	}
	if timeout < 0 {
		return Sandbox{}, errNegativeTimeout()
	}
	box, err := s.reach(ctx, caller, address)
	if err != nil {
		return Sandbox{}, err
	}
	// A caller who asks for more time must not lose the sandbox to idleness a moment later.
	defer s.activity.begin(box.Record)()
	if err := s.confirm(ctx, box.Record); err != nil {
		return Sandbox{}, err
	}
	err = s.changeLive(ctx, caller, &box.Record, func(c *Change) error {
		to := store.Now().Add(timeout)
		if !wanted(box.Record, to) {
			return nil
		}
		box.TimeoutAt = to
		c.noteOf(box.Record, "sandbox.timeout_set", map[string]any{"timeout_seconds": timeout.Seconds(), "expires_at": box.ExpiresAt()})
		return c.SaveSandbox(ctx, box.Record)
	})
	return box.Sandbox, err
}

func errNegativeTimeout() error {
	return fault.Field("timeout", "is negative; give the time that the sandbox has left")
}

// changeLive reads a record again under its lock, and calls edit unless its time is up.
func (s *Service) changeLive(ctx context.Context, caller auth.Principal, record *Record, edit func(*Change) error) error {
	err := s.Change(ctx, caller, func(c *Change) error {
		if err := endingIf(ctx, record, certainlyDue)(c); err != nil || record.State == store.Ended {
			return err
		}
		return edit(c)
	})
	if err == nil && record.State == store.Ended {
		return errGone(*record)
	}
	return err
}
