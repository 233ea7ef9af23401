package node

import (
	"context"
	"io"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Workspace implements [sandbox.Workspaces].
func (n *Node) Workspace(handle sandbox.Handle) sandbox.Workspace {
	return sandbox.GuardWorkspace(func(ctx context.Context, operation sandbox.WorkspaceOperation) error {
		return n.use(ctx, handle, func(s *instance) error { return s.useWorkspace(ctx, operation) })
	})
}

// useWorkspace runs an operation, which ends early if the sandbox does.
func (s *instance) useWorkspace(ctx context.Context, operation sandbox.WorkspaceOperation) error {
	if err := s.verifyVolume(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	return operation(ctx, refreshed{s.volume, s})
}

// refreshed is a workspace that tells the guest of each file that it unlinks, so
// that the space is free by the time the operation returns.
type refreshed struct {
	sandbox.Workspace
	sandbox *instance
}

func (w refreshed) refresh(ctx context.Context, paths ...string) {
	// Only commands put files in the kernel's cache.
	if link := w.sandbox.lastUsed.Load(); link != nil {
		for _, path := range paths {
			link.Refresh(context.WithoutCancel(ctx), sandbox.WorkspaceRoot+"/"+path)
		}
	}
}

func (w refreshed) Write(ctx context.Context, path string, from io.Reader, options sandbox.WriteOptions) (sandbox.Transfer, error) {
	transfer, err := w.Workspace.Write(ctx, path, from, options)
	if err == nil {
		w.refresh(ctx, path)
	}
	return transfer, err
}

func (w refreshed) Remove(ctx context.Context, path string) error {
	err := w.Workspace.Remove(ctx, path)
	if err == nil {
		w.refresh(ctx, path)
	}
	return err
}

func (w refreshed) Rename(ctx context.Context, from, to string) error {
	err := w.Workspace.Rename(ctx, from, to)
	if err == nil {
		w.refresh(ctx, from, to)
	}
	return err
}
