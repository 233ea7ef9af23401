package sandboxes

import (
	"context"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Usage measures a live sandbox. Watching one doesn't keep it from being idle.
func (s *Service) Usage(ctx context.Context, caller auth.Principal, address Address) (sandbox.Usage, error) {
	if err := caller.Require(auth.SandboxRead); err != nil {
		return sandbox.Usage{}, err
	}
	box, err := s.reach(ctx, caller, address)
	if err != nil {
		return sandbox.Usage{}, err
	}
	usage, err := box.node.Usage(ctx, box.handle)
	return usage, s.learn(ctx, box.Record, err)
}
