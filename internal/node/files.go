package node

import (
	"context"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Workspace implements [sandbox.Workspaces].
func (n *Node) Workspace(handle sandbox.Handle) sandbox.Workspace {
	return sandbox.GuardWorkspace(func(ctx context.Context, operation sandbox.WorkspaceOperation) error {
		s, err := n.find(handle)
		if err != nil {
			return err
		}
		return s.useWorkspace(ctx, operation)
	})
}

// useWorkspace runs an operation, which ends early if the sandbox does.
func (s *instance) useWorkspace(ctx context.Context, operation sandbox.WorkspaceOperation) error {
	done, err := s.activity.begin()
	if err != nil {
		return err
	}
	defer done()
	select {
	case <-s.started:
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := s.gone(); err != nil {
		return err
	}
	if err := s.verifyVolume(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	err = operation(ctx, s.volume)
	if gone := s.gone(); err != nil && gone != nil {
		return gone
	}
	return err
}
