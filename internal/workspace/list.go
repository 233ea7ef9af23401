//go:build linux

package workspace

import (
	"context"
	"io/fs"
	"path"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// List implements [sandbox.Workspace].
func (w *Workspace) List(ctx context.Context, name string, options sandbox.ListOptions) (_ sandbox.Listing, err error) {
	defer func() { err = portError("listing", name, err) }()
	resolved, err := w.resolveDirectory(ctx, name)
	if err != nil {
		return sandbox.Listing{}, err
	}
	if stat, err := w.lstat(resolved); err != nil {
		return sandbox.Listing{}, err
	} else if kindOf(stat) != sandbox.KindDirectory {
		return sandbox.Listing{}, sandbox.ErrConflict.Errorf("%.200q is a %s; name a directory", name, kindOf(stat))
	}
	limit := sandbox.MaxListEntries
	if options.MaxEntries > 0 {
		limit = min(limit, options.MaxEntries)
	}
	var entries []sandbox.FileInfo
	walker := w.newWalker(options.Recursive, func(entry string, stat *unix.Stat_t) error {
		if len(entries) == limit {
			return fs.SkipAll
		}
		entries = append(entries, describe(entry, stat))
		return nil
	})
	if err := walker.walk(ctx, resolved, path.Clean(name)); err != nil {
		return sandbox.Listing{}, err
	}
	return sandbox.Listing{Entries: entries, Truncated: walker.incomplete}, nil
}
