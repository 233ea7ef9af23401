package sandbox

import (
	"context"
	"io"
)

// A WorkspaceOperation is one call on a workspace.
type WorkspaceOperation func(context.Context, Workspace) error

// GuardWorkspace is a [Workspace] that passes each call to a function, which
// finds the real workspace or refuses. It is how a handle is checked on each use.
type GuardWorkspace func(context.Context, WorkspaceOperation) error

func guarded[T any](ctx context.Context, guard GuardWorkspace, call func(context.Context, Workspace) (T, error)) (value T, err error) {
	err = guard(ctx, func(ctx context.Context, w Workspace) (err error) {
		value, err = call(ctx, w)
		return err
	})
	return value, err
}

// Resolve implements [Workspace].
func (g GuardWorkspace) Resolve(ctx context.Context, path string) (string, error) {
	return guarded(ctx, g, func(ctx context.Context, w Workspace) (string, error) { return w.Resolve(ctx, path) })
}

// Stat implements [Workspace].
func (g GuardWorkspace) Stat(ctx context.Context, path string) (FileInfo, error) {
	return guarded(ctx, g, func(ctx context.Context, w Workspace) (FileInfo, error) { return w.Stat(ctx, path) })
}

// Read implements [Workspace].
func (g GuardWorkspace) Read(ctx context.Context, path string, to io.Writer, maxBytes int64) (Transfer, error) {
	return guarded(ctx, g, func(ctx context.Context, w Workspace) (Transfer, error) { return w.Read(ctx, path, to, maxBytes) })
}

// Write implements [Workspace].
func (g GuardWorkspace) Write(ctx context.Context, path string, from io.Reader, options WriteOptions) (Transfer, error) {
	return guarded(ctx, g, func(ctx context.Context, w Workspace) (Transfer, error) { return w.Write(ctx, path, from, options) })
}

// List implements [Workspace].
func (g GuardWorkspace) List(ctx context.Context, path string, options ListOptions) (Listing, error) {
	return guarded(ctx, g, func(ctx context.Context, w Workspace) (Listing, error) { return w.List(ctx, path, options) })
}

// Mkdir implements [Workspace].
func (g GuardWorkspace) Mkdir(ctx context.Context, path string) error {
	return g(ctx, func(ctx context.Context, w Workspace) error { return w.Mkdir(ctx, path) })
}

// Symlink implements [Workspace].
func (g GuardWorkspace) Symlink(ctx context.Context, path, target string) error {
	return g(ctx, func(ctx context.Context, w Workspace) error { return w.Symlink(ctx, path, target) })
}

// Remove implements [Workspace].
func (g GuardWorkspace) Remove(ctx context.Context, path string) error {
	return g(ctx, func(ctx context.Context, w Workspace) error { return w.Remove(ctx, path) })
}

// Rename implements [Workspace].
func (g GuardWorkspace) Rename(ctx context.Context, from, to string) error {
	return g(ctx, func(ctx context.Context, w Workspace) error { return w.Rename(ctx, from, to) })
}

// Provenance implements [Workspace].
func (g GuardWorkspace) Provenance(ctx context.Context, path string) (Provenance, error) {
	return guarded(ctx, g, func(ctx context.Context, w Workspace) (Provenance, error) { return w.Provenance(ctx, path) })
}
