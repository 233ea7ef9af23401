package cli

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// remoteFiles is a workspace on a server, for an [upload] or a [download].
type remoteFiles struct{ *client.Sandbox }

// Write implements [fileWriter]. The server applies the cap.
func (r remoteFiles) Write(ctx context.Context, name string, content io.Reader, options sandbox.WriteOptions) (sandbox.Transfer, error) {
	var mode fs.FileMode
	if options.Executable {
		mode = 0o111
	}
	_, err := r.WriteFile(ctx, name, content, mode)
	if errors.Is(err, client.ErrWorkspaceFull) {
		err = sandbox.ErrWorkspaceFull
	}
	return sandbox.Transfer{}, err
}

// Symlink implements [fileWriter]. So that a copy can be repeated, it replaces
// what has the name, unless that is a folder.
func (r remoteFiles) Symlink(ctx context.Context, name, target string) error {
	taken := r.Sandbox.Symlink(ctx, target, name)
	if !errors.Is(taken, client.ErrConflict) {
		return taken
	}
	// Only its folder's listing describes a link without following it.
	siblings, err := r.List(ctx, path.Dir(name))
	i := slices.IndexFunc(siblings, func(entry *client.FileInfo) bool { return entry.Path == name })
	if err != nil || i < 0 || siblings[i].Kind == string(sandbox.KindDirectory) {
		return taken
	}
	if err := r.Remove(ctx, name); err != nil {
		return err
	}
	return r.Sandbox.Symlink(ctx, target, name)
}

// fetchOf returns a [fetch] of files that were listed, by the names that they are to have.
func (r remoteFiles) fetchOf(files map[string]*client.FileInfo) fetch {
	return func(ctx context.Context, name string, w io.Writer, maxBytes int64) (transfer sandbox.Transfer, err error) {
		file := files[name]
		if file.SizeBytes > maxBytes {
			return transfer, sandbox.ErrTooLarge
		}
		transfer.Executable = file.Executable
		// It may have grown since.
		if transfer.SizeBytes, err = r.copyTo(ctx, w, file.Path, maxBytes+1); transfer.SizeBytes > maxBytes {
			err = sandbox.ErrTooLarge
		}
		return transfer, err
	}
}

func (r remoteFiles) copyTo(ctx context.Context, w io.Writer, name string, maxBytes int64) (int64, error) {
	content, err := r.Open(ctx, name)
	if err != nil {
		return 0, err
	}
	defer content.Close()
	return io.Copy(w, io.LimitReader(content, maxBytes))
}

// notFolder returns what a listing of name describes, unless that is a folder.
func notFolder(name string, listing []*client.FileInfo) *client.FileInfo {
	if len(listing) == 1 && listing[0].Path == name {
		return listing[0]
	}
	return nil
}
