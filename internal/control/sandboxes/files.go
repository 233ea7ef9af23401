package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Files is a caller's way to one workspace. Each call checks the caller and the
// sandbox anew, applies the policy's caps, and leaves an audit event.
type Files struct {
	service *Service
	caller  auth.Principal
	address Address
}

// Files returns the workspace at an address. A write begins a conversation that
// doesn't exist yet, and any use gives one that does a new sandbox if it needs one.
func (s *Service) Files(caller auth.Principal, address Address) Files {
	return Files{service: s, caller: caller, address: address}
}

// access is a kind of operation.
type access struct {
	scope auth.Scope
	// split checks the path, before a sandbox is started for it.
	split func(string) ([]string, error)
	// begins says that it makes sense in a conversation that doesn't exist yet.
	begins bool
}

var (
	reading  = access{scope: auth.WorkspaceRead, split: sandbox.SplitPath}
	listing  = access{scope: auth.WorkspaceRead, split: sandbox.SplitDirectory}
	creating = access{scope: auth.WorkspaceWrite, split: sandbox.SplitPath, begins: true}
	removing = access{scope: auth.WorkspaceWrite, split: sandbox.SplitPath}
)

func (f Files) use(ctx context.Context, how access, path string, operation func(live, sandbox.Workspace) error) error {
	_, malformed := how.split(path)
	if err := cmp.Or(f.caller.Require(how.scope), malformed); err != nil {
		return err
	}
	s := f.service
	if id := f.address.ConversationID; id != "" && !how.begins {
		if _, err := findConversation(ctx, s.db.Queries, f.caller, id); err != nil {
			return err
		}
	}
	box, err := s.open(ctx, f.caller, f.address)
	if err != nil {
		return err
	}
	defer s.activity.begin(box.Record)()
	return s.learn(ctx, box.Record, operation(box, box.node.Workspace(box.handle)))
}

func (f Files) record(box live, eventType string, details map[string]any) {
	f.service.config.Trail.Record(eventBy(f.caller, box.Record, eventType, details))
}

// Upload is a file on its way in.
type Upload struct {
	Path    string
	Content io.Reader
	// Size, if it is known, lets a file over the cap be refused before it is sent.
	Size       int64
	Executable bool
	// ByTool says that the content is a model's own text.
	ByTool bool

	keepMode bool
}

// Write replaces or creates a file, atomically, with its parents.
func (f Files) Write(ctx context.Context, upload Upload) (transfer sandbox.Transfer, err error) {
	err = f.use(ctx, creating, upload.Path, func(box live, files sandbox.Workspace) (err error) {
		rules := box.Snapshot.Policy.Filesystem
		limit, tooLarge := transferCap(upload.Path, "upload_bytes", rules.UploadBytes, rules.MaxFileBytes)
		if upload.Size > limit {
			return tooLarge
		}
		transfer, err = files.Write(ctx, upload.Path, upload.Content, sandbox.WriteOptions{MaxBytes: limit, Executable: upload.Executable, KeepMode: upload.keepMode, ByTool: upload.ByTool})
		if errors.Is(err, sandbox.ErrTooLarge) {
			return tooLarge
		} else if err == nil {
			f.record(box, "file.written", map[string]any{"path": upload.Path, "size_bytes": transfer.SizeBytes, "sha256": transfer.SHA256})
		}
		return err
	})
	return transfer, err
}

// Read copies a file to w, which gets nothing unless the file can be read.
func (f Files) Read(ctx context.Context, path string, w io.Writer) (transfer sandbox.Transfer, err error) {
	err = f.use(ctx, reading, path, func(box live, files sandbox.Workspace) (err error) {
		rules := box.Snapshot.Policy.Filesystem
		limit, tooLarge := transferCap(path, "download_bytes", rules.DownloadBytes, rules.MaxFileBytes)
		sent := &countingWriter{to: w}
		switch transfer, err = files.Read(ctx, path, sent, limit); {
		case errors.Is(err, sandbox.ErrTooLarge):
			return tooLarge
		case err == nil:
			f.record(box, "file.read", map[string]any{"path": path, "size_bytes": transfer.SizeBytes, "sha256": transfer.SHA256})
		case sent.count > 0:
			// Hanging up must not be a way to read without a trace.
			f.record(box, "file.read", map[string]any{"path": path, "size_bytes": sent.count, "incomplete": true})
		}
		return err
	})
	return transfer, err
}

func transferCap(path, rule string, limit, maxFile sandbox.Bytes) (int64, error) {
	if maxFile < limit {
		rule, limit = "max_file_bytes", maxFile
	}
	return int64(limit), fault.TooLarge.Errorf("the file %.200q is over %s; split it, or use a policy with a larger filesystem.%s", path, limit, rule).With("limit", int64(limit))
}

type countingWriter struct {
	to    io.Writer
	count int64
}

func (w *countingWriter) Write(data []byte) (int, error) {
	w.count += int64(len(data))
	return w.to.Write(data)
}

// List returns the entries of a directory or, as ls does, the entry of anything else.
func (f Files) List(ctx context.Context, path string, options sandbox.ListOptions) (found sandbox.Listing, err error) {
	err = f.use(ctx, listing, path, func(_ live, files sandbox.Workspace) (err error) {
		if found, err = f.listInTurn(ctx, files, path, options); errors.Is(err, sandbox.ErrConflict) {
			info, statErr := files.Stat(ctx, path)
			found = sandbox.Listing{Entries: []sandbox.FileInfo{info}}
			return statErr
		}
		return err
	})
	return found, err
}

// shortListing is how many entries a listing may have without waiting for a turn.
const shortListing = 1000

// listInTurn tries a short listing first, so that most never wait behind a long one.
func (f Files) listInTurn(ctx context.Context, files sandbox.Workspace, path string, options sandbox.ListOptions) (sandbox.Listing, error) {
	short := options
	short.MaxEntries = min(cmp.Or(options.MaxEntries, shortListing), shortListing)
	if found, err := files.List(ctx, path, short); err != nil || !found.Truncated || short == options {
		return found, err
	}
	leave, err := f.takeListingTurn(ctx)
	if err != nil {
		return sandbox.Listing{}, err
	}
	defer leave()
	return files.List(ctx, path, options)
}

func (f Files) takeListingTurn(ctx context.Context) (leave func(), err error) {
	return f.service.turns.take(ctx, longListings, f.caller.Tenant)
}

// Remove deletes a file, a link, or a directory with all that it holds.
func (f Files) Remove(ctx context.Context, path string) error {
	return f.edit(ctx, removing, "file.deleted", path, func(files sandbox.Workspace) error { return files.Remove(ctx, path) })
}

// Mkdir creates a directory and its parents.
func (f Files) Mkdir(ctx context.Context, path string) error {
	return f.edit(ctx, creating, "directory.created", path, func(files sandbox.Workspace) error { return files.Mkdir(ctx, path) })
}

// Symlink creates a link, with its parents.
func (f Files) Symlink(ctx context.Context, path, target string) error {
	return f.edit(ctx, creating, "link.created", path, func(files sandbox.Workspace) error { return files.Symlink(ctx, path, target) })
}

func (f Files) edit(ctx context.Context, how access, eventType, path string, edit func(sandbox.Workspace) error) error {
	return f.use(ctx, how, path, func(box live, files sandbox.Workspace) error {
		err := edit(files)
		if err == nil {
			f.record(box, eventType, map[string]any{"path": path})
		}
		return err
	})
}
