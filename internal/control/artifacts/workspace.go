package artifacts

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"strings"
	"sync"

	"github.com/glovebox-sh/glovebox/internal/artifact"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/sandboxes"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Export names a workspace's file. The rest defaults from its path and its content.
type Export struct{ Path, Filename, MediaType string }

// Export copies a workspace's file to the artifact with an id, which belongs to the sandbox's owner.
func (s *Service) Export(ctx context.Context, caller auth.Principal, id string, files sandboxes.Files, export Export) (artifact.Artifact, error) {
	draft := artifact.Draft{Filename: cmp.Or(export.Filename, path.Base(export.Path)), MediaType: export.MediaType}
	_, malformed := checkDraft(draft)
	if err := cmp.Or(caller.Require(auth.ArtifactWrite), malformed); err != nil {
		return artifact.Artifact{}, err
	}
	// A repeat is answered even if the file, or its sandbox, has gone since.
	if earlier, err := s.config.Store.Artifact(ctx, caller.Tenant, id); live(earlier) || err != nil && !errors.Is(err, store.ErrNoRecord) {
		return earlier.Artifact, err
	}
	file, err := files.Export(ctx, export.Path)
	if err != nil {
		return artifact.Artifact{}, err
	}

	var sent sandbox.Transfer
	var sending sync.WaitGroup
	content, pipe := io.Pipe()
	ctx, cancel := context.WithCancel(ctx)
	defer func() { cancel(); content.Close(); sending.Wait() }()
	sending.Go(func() {
		var err error
		sent, err = file.Read(ctx, pipe)
		pipe.CloseWithError(err)
	})
	from := file.From
	draft.Content = content
	record, _, err := writer{
		service: s, caller: caller, owner: from.Owner, size: file.SizeBytes, digest: func() string { return sent.SHA256 },
		source: Source{ID: id, Origin: artifact.SandboxExport, RunID: from.RunID, SandboxID: from.ID, ConversationID: from.ConversationID},
	}.write(ctx, draft)
	return record.Artifact, err
}

// Import copies an artifact to a workspace, where it appears only if it has its
// digest. A destination that is empty or ends in a slash is a directory.
func (s *Service) Import(ctx context.Context, caller auth.Principal, id string, files sandboxes.Files, destination string) (sandbox.Transfer, error) {
	if id == "" {
		return sandbox.Transfer{}, fault.Field("artifact_id", "is missing; give the id of an upload or an export")
	}
	if err := caller.Require(auth.WorkspaceWrite); err != nil {
		return sandbox.Transfer{}, err
	}
	record, content, err := s.open(ctx, caller, id)
	if err != nil {
		return sandbox.Transfer{}, err
	}
	defer content.Close()
	if destination == "." {
		destination = ""
	}
	if destination == "" || strings.HasSuffix(destination, "/") {
		destination += artifact.SafeName(cmp.Or(record.Filename, record.ID))
	}
	return files.Import(ctx, id, sandboxes.Upload{Path: destination, Content: content, Size: record.SizeBytes})
}
