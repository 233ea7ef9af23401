package sandboxes

import (
	"context"
	"errors"
	"io"
	"path"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// inside is the workspace, with paths relative to it.
type inside struct{ files Files }

var ensuring = access{scope: auth.WorkspaceWrite, split: sandbox.SplitDirectory}

func notTheRoot(name string) error {
	if name == "." {
		return sandbox.ErrConflict.Errorf("the path is the workspace itself, a directory that stays where it is; name something in it")
	}
	return nil
}

func entryOf(info sandbox.FileInfo) Entry {
	entry := Entry{
		Path: path.Join(sandbox.WorkspaceRoot, info.Path), Kind: info.Kind, SizeBytes: info.SizeBytes, Mode: info.Mode, Inode: info.Inode,
		ModifiedAt: info.ModifiedAt, Target: info.Target, TargetKind: info.TargetKind,
	}
	if info.Foreign {
		entry.Owner, entry.Group = "nobody", "nogroup"
	}
	return entry
}

func describe(ctx context.Context, files sandbox.Workspace, name string) (Entry, error) {
	found, err := files.List(ctx, name, sandbox.ListOptions{Itself: true, Links: true})
	if err != nil {
		return Entry{}, err
	} else if len(found.Entries) != 1 || found.Entries[0].Path != name {
		return Entry{}, fault.Unavailable.Errorf("the sandbox's node can't describe a file; run the same release on it as here")
	}
	return entryOf(found.Entries[0]), nil
}

func (r inside) stat(ctx context.Context, name string) (entry Entry, err error) {
	err = r.files.use(ctx, listing, name, func(_ live, files sandbox.Workspace) (err error) {
		entry, err = describe(ctx, files, name)
		return err
	})
	return entry, err
}

func (r inside) list(ctx context.Context, name string, bounds listBounds) (entries []Entry, err error) {
	err = r.files.use(ctx, listing, name, func(_ live, files sandbox.Workspace) (err error) {
		entries, err = r.listWorkspace(ctx, files, name, bounds, true)
		return err
	})
	return entries, err
}

func (r inside) listWorkspace(ctx context.Context, files sandbox.Workspace, name string, bounds listBounds, links bool) ([]Entry, error) {
	found, err := r.files.listInTurn(ctx, files, name, sandbox.ListOptions{Recursive: bounds.depth > 1, Depth: bounds.depth, MaxEntries: bounds.entries, Links: links})
	if found.Truncated {
		return nil, errTooMany
	}
	entries := make([]Entry, len(found.Entries))
	for i, info := range found.Entries {
		entries[i] = entryOf(info)
	}
	return entries, err
}

func (r inside) scan(ctx context.Context, name string, bounds listBounds, use func(scanner) error) error {
	return r.files.use(ctx, listing, name, func(_ live, files sandbox.Workspace) error {
		return use(func() ([]Entry, error) { return r.listWorkspace(ctx, files, name, bounds, false) })
	})
}

func (r inside) read(ctx context.Context, name string, to io.Writer) error {
	if err := notTheRoot(name); err != nil {
		return err
	}
	_, err := r.files.Read(ctx, name, to)
	return err
}

func (r inside) write(ctx context.Context, upload Upload) error {
	if err := notTheRoot(upload.Path); err != nil {
		return err
	}
	_, err := r.files.Write(ctx, upload)
	return err
}

func (r inside) mkdir(ctx context.Context, name string) (created bool, err error) {
	err = r.files.use(ctx, ensuring, name, func(box live, files sandbox.Workspace) error {
		if info, err := files.Stat(ctx, name); err == nil && info.Kind == sandbox.KindDirectory || err != nil && !errors.Is(err, sandbox.ErrNotFound) {
			return err
		}
		err := files.Mkdir(ctx, name)
		if created = err == nil; created {
			r.files.record(box, "directory.created", map[string]any{"path": name})
		}
		return err
	})
	return created, err
}

func (r inside) remove(ctx context.Context, name string) error {
	if err := notTheRoot(name); err != nil {
		return err
	}
	return r.files.Remove(ctx, name)
}

func (r inside) move(ctx context.Context, from, to string) (entry Entry, err error) {
	err = r.files.use(ctx, removing, from, func(box live, files sandbox.Workspace) error {
		if err := files.Rename(ctx, from, to); err != nil {
			return err
		}
		r.files.record(box, "file.moved", map[string]any{"path": from, "to": to})
		entry, err = describe(ctx, files, to)
		return err
	})
	return entry, err
}
