//go:build linux

package workspace

import (
	"context"
	"io/fs"
	"path"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// maxTextBytes caps the paths and the links' targets in one listing.
const maxTextBytes = 16 << 20

// List implements [sandbox.Workspace].
func (w *Workspace) List(ctx context.Context, name string, options sandbox.ListOptions) (_ sandbox.Listing, err error) {
	defer func() { err = portError("listing", name, err) }()
	if options.Itself {
		return w.listItself(ctx, name, options)
	}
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
	textBytes := 0
	walker := w.newWalker(options.Recursive, func(entry string, stat *unix.Stat_t) error {
		if len(entries) == limit || textBytes > maxTextBytes {
			return fs.SkipAll
		}
		info := w.describeEntry(ctx, entry, stat, options)
		entries, textBytes = append(entries, info), textBytes+len(info.Path)+len(info.Target)
		return nil
	})
	walker.levels = options.Depth
	if err := walker.walk(ctx, resolved, path.Clean(name)); err != nil {
		return sandbox.Listing{}, err
	}
	return sandbox.Listing{Entries: entries, Truncated: walker.incomplete}, nil
}

func (w *Workspace) listItself(ctx context.Context, name string, options sandbox.ListOptions) (_ sandbox.Listing, err error) {
	resolved, err := ".", w.interrupted(ctx)
	if name != "" && name != "." {
		resolved, err = w.resolve(ctx, name, keepLast)
	}
	if err != nil {
		return sandbox.Listing{}, err
	}
	stat, err := w.lstat(resolved)
	if err != nil {
		return sandbox.Listing{}, err
	}
	return sandbox.Listing{Entries: []sandbox.FileInfo{w.describeEntry(ctx, path.Clean(name), stat, options)}}, nil
}

// describeEntry leaves out what it can't learn of a link, which may change at any moment.
func (w *Workspace) describeEntry(ctx context.Context, name string, stat *unix.Stat_t, options sandbox.ListOptions) sandbox.FileInfo {
	info := w.describe(name, stat)
	if info.Kind != sandbox.KindSymlink || !options.Links {
		return info
	}
	if link, err := w.resolve(ctx, name, keepLast); err == nil {
		_, info.Target, _ = w.inspect(link)
	}
	if target, err := w.Stat(ctx, name); err == nil {
		info.TargetKind = target.Kind
	}
	return info
}
