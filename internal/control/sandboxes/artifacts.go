package sandboxes

import (
	"context"
	"io"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// exporting takes no scope on the workspace, as the bytes don't go to the caller.
var exporting = access{scope: auth.ArtifactWrite, split: sandbox.SplitPath}

// Outgoing is a file on its way to the artifact store.
type Outgoing struct {
	// From is the sandbox that has it.
	From Record
	// SizeBytes is what it had when it was found. A command may yet change it.
	SizeBytes int64

	files Files
	path  string
}

// Export finds a file that is to become an artifact.
func (f Files) Export(ctx context.Context, path string) (file Outgoing, err error) {
	err = f.use(ctx, exporting, path, func(box live, files sandbox.Workspace) error {
		info, err := files.Stat(ctx, path)
		file = Outgoing{From: box.Record, SizeBytes: info.SizeBytes, files: f.in(box), path: path}
		file.files.caller.Scopes = append([]auth.Scope{auth.WorkspaceRead}, f.caller.Scopes...)
		return err
	})
	return file, err
}

// Read is [Files.Read] for this file.
func (o Outgoing) Read(ctx context.Context, w io.Writer) (sandbox.Transfer, error) {
	return o.files.Read(ctx, o.path, w)
}

// Import is [Files.Write] for an artifact's content.
func (f Files) Import(ctx context.Context, artifactID string, upload Upload) (transfer sandbox.Transfer, err error) {
	err = f.use(ctx, creating, upload.Path, func(box live, _ sandbox.Workspace) (err error) {
		if transfer, err = f.in(box).Write(ctx, upload); err == nil {
			f.record(box, "artifact.imported", map[string]any{"artifact_id": artifactID, "path": upload.Path})
		}
		return err
	})
	return transfer, err
}

// in keeps to one sandbox, even if its conversation moves on to another.
func (f Files) in(box live) Files {
	f.address = Address{SandboxID: box.ID}
	return f
}
