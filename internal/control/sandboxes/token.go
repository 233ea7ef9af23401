package sandboxes

import (
	"context"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

// Token returns a credential that stands for the caller in one running sandbox, and
// reaches only its processes and files. The same caller gets the same one again.
func (s *Service) Token(ctx context.Context, caller auth.Principal, address Address) (token secret.Value, err error) {
	if err := caller.Require(auth.SandboxManage); err != nil {
		return token, err
	}
	box, err := s.reach(ctx, caller, address)
	if err != nil {
		return token, err
	}
	err = s.changeLive(ctx, caller, &box.Record, func(c *Change) (err error) {
		var created bool
		if token, created, err = s.config.Tokens.Issue(ctx, c.Queries, caller, box.Record); created {
			c.noteOf(box.Record, "sandbox.token_issued", nil)
		}
		return err
	})
	return token, err
}

// GetLive is [Service.Get] for a sandbox's id, with an error if that has ended.
func (s *Service) GetLive(ctx context.Context, caller auth.Principal, id string) (Sandbox, error) {
	if err := caller.Require(auth.SandboxRead); err != nil {
		return Sandbox{}, err
	}
	return s.Live(ctx, caller, id)
}

// Live is [Service.Locate] for a sandbox's id, with an error if that has ended.
func (s *Service) Live(ctx context.Context, caller auth.Principal, id string) (Sandbox, error) {
	record, err := s.find(ctx, caller, Address{SandboxID: id})
	if err != nil {
		return Sandbox{}, err
	} else if record.State == store.Ended {
		return Sandbox{}, errGone(record)
	}
	return withSnapshot(record)
}
