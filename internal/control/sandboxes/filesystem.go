package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Filesystem is a caller's way to all of a sandbox's files, by absolute paths in their
// simplest form. In the workspace it is [Files]. Anywhere else a process in the sandbox
// does the work, so the caller needs all that starting one needs.
type Filesystem struct{ files Files }

// Filesystem returns that of a sandbox.
func (s *Service) Filesystem(caller auth.Principal, sandboxID string) Filesystem {
	return Filesystem{s.Files(caller, Address{SandboxID: sandboxID})}
}

// Entry describes a file, and follows no link.
type Entry struct {
	// Path is absolute, and need not be UTF-8.
	Path       string
	Kind       sandbox.Kind
	SizeBytes  int64
	Mode       uint32
	Inode      uint64
	ModifiedAt time.Time
	// Owner and Group are empty for the sandbox's user's.
	Owner, Group string
	// Target and TargetKind are as in [sandbox.FileInfo].
	Target     string
	TargetKind sandbox.Kind
}

// A region is the workspace, or all the rest. Its paths are those that [Filesystem.regionOf] returns.
type region interface {
	stat(ctx context.Context, name string) (Entry, error)
	// list returns entries in no order, or errTooMany.
	list(ctx context.Context, name string, bounds listBounds) ([]Entry, error)
	// scan gives use a way to list a directory again and again.
	scan(ctx context.Context, name string, bounds listBounds, use func(scanner) error) error
	read(ctx context.Context, name string, to io.Writer) error
	write(ctx context.Context, upload Upload) error
	mkdir(ctx context.Context, name string) (created bool, err error)
	remove(ctx context.Context, name string) error
}

// listBounds says how deep a listing goes, and how much of it a caller can take.
type listBounds struct{ depth, entries int }

// maxListDepth is as deep as the Workspace port looks.
const maxListDepth = 256

var errTooMany = errors.New("the listing is incomplete")

func (f Filesystem) regionOf(name string) (region, string, error) {
	if _, err := sandbox.SplitPath(strings.TrimPrefix(name, "/")); name != "/" && (err != nil || !path.IsAbs(name)) || len(name) >= sandbox.MaxPathBytes {
		return nil, "", fault.Field("path", "is %.200q; give one without a NUL byte, under %d bytes in all, and with at most %d in each part",
			name, sandbox.MaxPathBytes, sandbox.MaxComponentBytes)
	}
	if relative := Relative(name); relative != name {
		return inside(f), relative, nil
	}
	return outside(f), name, nil
}

// Stat describes a path.
func (f Filesystem) Stat(ctx context.Context, name string) (Entry, error) {
	region, name, err := f.regionOf(name)
	if err != nil {
		return Entry{}, err
	}
	return region.stat(ctx, name)
}

// List returns all that lies under a directory down to a depth, with each directory's content straight after it.
func (f Filesystem) List(ctx context.Context, name string, depth int) ([]Entry, error) {
	region, within, err := f.regionOf(name)
	if err != nil {
		return nil, err
	}
	entries, err := region.list(ctx, within, listBounds{depth: min(max(depth, 1), maxListDepth), entries: sandbox.MaxListEntries})
	if errors.Is(err, errTooMany) {
		return nil, fault.TooLarge.Errorf("%.200q holds over %d entries, or more than can be read in one listing; lower the depth, or list a directory further down",
			name, sandbox.MaxListEntries)
	}
	slices.SortFunc(entries, func(a, b Entry) int { return compareByParts(a.Path, b.Path) })
	return entries, err
}

// compareByParts is byte order, but with the slash before every other byte.
func compareByParts(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return cmp.Compare(a[i], b[i])
		}
	}
	return cmp.Compare(len(a), len(b))
}

// Read copies a regular file to w, which gets nothing unless the file can be opened.
func (f Filesystem) Read(ctx context.Context, name string, w io.Writer) error {
	region, name, err := f.regionOf(name)
	if err != nil {
		return err
	}
	return region.read(ctx, name, w)
}

// Write creates a file with its parents or, keeping its permissions, replaces one, atomically.
// The size, if it is known, lets a file over the cap be refused before it is sent.
func (f Filesystem) Write(ctx context.Context, name string, content io.Reader, size int64) error {
	region, name, err := f.regionOf(name)
	if err != nil {
		return err
	}
	return region.write(ctx, Upload{Path: name, Content: content, Size: size, keepMode: true})
}

// Mkdir creates a directory and its parents, unless it exists.
func (f Filesystem) Mkdir(ctx context.Context, name string) (created bool, err error) {
	region, name, err := f.regionOf(name)
	if err != nil {
		return false, err
	}
	return region.mkdir(ctx, name)
}

// Remove deletes a file, a link, or a directory with all that it holds.
func (f Filesystem) Remove(ctx context.Context, name string) error {
	region, name, err := f.regionOf(name)
	if err != nil {
		return err
	}
	return region.remove(ctx, name)
}

// Move renames something or, between file systems, copies and then deletes it. It creates the parents of to.
func (f Filesystem) Move(ctx context.Context, from, to string) (Entry, error) {
	source, fromWithin, fromErr := f.regionOf(from)
	destination, toWithin, toErr := f.regionOf(to)
	if err := cmp.Or(fromErr, toErr, notTheRoot(fromWithin), notTheRoot(toWithin)); err != nil {
		return Entry{}, err
	}
	workspace, fromInside := source.(inside)
	_, toInside := destination.(inside)
	if fromInside && toInside {
		return workspace.move(ctx, fromWithin, toWithin)
	} else if err := f.files.caller.Require(auth.WorkspaceWrite); err != nil && (fromInside || toInside) {
		return Entry{}, err
	}
	return outside(f).move(ctx, from, to)
}
