package fake

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"math"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Workspace is a [sandbox.Workspace] in memory, with no quota. It is safe for
// concurrent use.
type Workspace struct {
	mu    sync.Mutex
	files fileTree
}

var _ sandbox.Workspace = (*Workspace)(nil)

// NewWorkspace returns an empty workspace.
func NewWorkspace() *Workspace {
	return &Workspace{files: fileTree{".": newEntry(sandbox.KindDirectory, nil)}}
}

// at calls use with a resolved path, under the lock.
func (w *Workspace) at(ctx context.Context, name string, rule pathRule, use func(resolved string) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	resolved, err := w.files.resolve(name, rule)
	if err != nil {
		return err
	}
	return use(resolved)
}

// lookUp returns the entry that a path leads to.
func (w *Workspace) lookUp(ctx context.Context, name string, rule pathRule) (entry fileEntry, err error) {
	err = w.at(ctx, name, rule, func(resolved string) error {
		entry, err = w.files.get(resolved)
		return err
	})
	return entry, err
}

// Resolve implements [sandbox.Workspace].
func (w *Workspace) Resolve(ctx context.Context, name string) (result string, err error) {
	err = w.at(ctx, name, allowRoot, func(resolved string) error {
		result = path.Join(sandbox.WorkspaceRoot, resolved)
		return nil
	})
	return result, err
}

// Stat implements [sandbox.Workspace].
func (w *Workspace) Stat(ctx context.Context, name string) (sandbox.FileInfo, error) {
	entry, err := w.lookUp(ctx, name, allowRoot)
	if err != nil {
		return sandbox.FileInfo{}, err
	}
	return entry.describe(path.Clean(name)), nil
}

// Read implements [sandbox.Workspace].
func (w *Workspace) Read(ctx context.Context, name string, to io.Writer, maxBytes int64) (sandbox.Transfer, error) {
	entry, err := w.lookUp(ctx, name, followLast)
	switch {
	case err != nil:
		return sandbox.Transfer{}, err
	case entry.kind != sandbox.KindFile:
		return sandbox.Transfer{}, wrongKind(name, entry.kind, sandbox.KindFile)
	case int64(len(entry.content)) > maxBytes:
		return sandbox.Transfer{}, overCap(name, maxBytes)
	}
	if _, err := to.Write(entry.content); err != nil {
		return sandbox.Transfer{}, sandbox.AsError("sending the file", err)
	}
	transfer := entry.transfer(name)
	transfer.Provenance = entry.writer
	return transfer, nil
}

// Write implements [sandbox.Workspace].
func (w *Workspace) Write(ctx context.Context, name string, from io.Reader, options sandbox.WriteOptions) (sandbox.Transfer, error) {
	content, err := io.ReadAll(io.LimitReader(from, min(options.MaxBytes, math.MaxInt64-1)+1))
	if err != nil {
		return sandbox.Transfer{}, sandbox.AsError("receiving the file", err)
	}
	if int64(len(content)) > options.MaxBytes {
		return sandbox.Transfer{}, overCap(name, options.MaxBytes)
	}
	entry := newEntry(sandbox.KindFile, content)
	if options.Executable {
		entry.mode = 0o755
	}
	if old, err := w.lookUp(ctx, name, followLast); err == nil && options.KeepMode {
		entry.mode = old.mode
	}
	if !options.ModifiedAt.IsZero() {
		entry.modifiedAt = options.ModifiedAt.UTC()
	}
	if options.ByTool {
		entry.writer = sandbox.ToolWritten
	}
	if err := w.at(ctx, name, followLast, func(resolved string) error { return w.files.put(resolved, entry) }); err != nil {
		return sandbox.Transfer{}, err
	}
	return entry.transfer(name), nil
}

// List implements [sandbox.Workspace].
func (w *Workspace) List(ctx context.Context, name string, options sandbox.ListOptions) (listing sandbox.Listing, err error) {
	limit := sandbox.MaxListEntries
	if options.MaxEntries > 0 {
		limit = min(limit, options.MaxEntries)
	}
	rule := allowRoot
	if options.Itself && name != "" && name != "." {
		rule = keepLast
	}
	add := func(name string, entry fileEntry) {
		info := entry.describe(name)
		if entry.kind == sandbox.KindSymlink && options.Links {
			info.Target = string(entry.content)
			if target, err := w.files.resolve(name, followLast); err == nil {
				info.TargetKind = w.files[target].kind
			}
		}
		listing.Entries = append(listing.Entries, info)
	}
	err = w.at(ctx, name, rule, func(resolved string) error {
		if entry, err := w.files.get(resolved); err != nil {
			return err
		} else if options.Itself {
			add(path.Clean(name), entry)
			return nil
		} else if entry.kind != sandbox.KindDirectory {
			return wrongKind(name, entry.kind, sandbox.KindDirectory)
		}
		for _, relative := range w.files.under(resolved) {
			if above := strings.Count(relative, "/"); !options.Recursive && above > 0 || options.Depth > 0 && above >= options.Depth {
				continue
			}
			if listing.Truncated = len(listing.Entries) == limit; listing.Truncated {
				break
			}
			add(path.Join(name, relative), w.files[path.Join(resolved, relative)])
		}
		return nil
	})
	return listing, err
}

// Mkdir implements [sandbox.Workspace].
func (w *Workspace) Mkdir(ctx context.Context, name string) error {
	return w.at(ctx, name, allowRoot, w.files.makeDirectories)
}

// Symlink implements [sandbox.Workspace].
func (w *Workspace) Symlink(ctx context.Context, name, target string) error {
	return w.at(ctx, name, keepLast, func(resolved string) error {
		if target == "" || len(target) >= sandbox.MaxPathBytes || strings.ContainsRune(target, 0) {
			return sandbox.ErrRejected.Errorf("the target of the link %.200q must have from 1 to 4095 bytes, and no NUL", name)
		}
		if _, taken := w.files[resolved]; taken {
			return sandbox.ErrConflict.Errorf("the name %.200q is taken; remove what has it, or choose another", name)
		}
		return w.files.put(resolved, newEntry(sandbox.KindSymlink, []byte(target)))
	})
}

// Remove implements [sandbox.Workspace].
func (w *Workspace) Remove(ctx context.Context, name string) error {
	return w.at(ctx, name, keepLast, w.files.remove)
}

// Rename implements [sandbox.Workspace].
func (w *Workspace) Rename(ctx context.Context, from, to string) error {
	return w.at(ctx, from, keepLast, func(source string) error {
		destination, err := w.files.resolve(to, keepLast)
		if err != nil {
			return err
		}
		return w.files.move(source, destination)
	})
}

// Provenance implements [sandbox.Workspace].
func (w *Workspace) Provenance(ctx context.Context, name string) (sandbox.Provenance, error) {
	writer := sandbox.UnknownWriter
	err := w.at(ctx, name, allowRoot, func(resolved string) error {
		if entry, ok := w.files[resolved]; ok {
			writer = entry.writer
		}
		return nil
	})
	return writer, err
}

// A fileEntry is a file, a directory or a link, whose content is its target.
// Content is never changed in place.
type fileEntry struct {
	kind       sandbox.Kind
	content    []byte
	mode       uint32
	inode      uint64
	modifiedAt time.Time
	writer     sandbox.Provenance
}

var (
	modes     = map[sandbox.Kind]uint32{sandbox.KindFile: 0o644, sandbox.KindDirectory: 0o755, sandbox.KindSymlink: 0o777}
	lastInode atomic.Uint64
)

func newEntry(kind sandbox.Kind, content []byte) fileEntry {
	return fileEntry{kind: kind, content: bytes.Clone(content), mode: modes[kind], inode: lastInode.Add(1), modifiedAt: time.Now().UTC(), writer: sandbox.UnknownWriter}
}

func (e fileEntry) describe(name string) sandbox.FileInfo {
	return sandbox.FileInfo{
		Path: name, Kind: e.kind, SizeBytes: int64(len(e.content)), Executable: e.kind == sandbox.KindFile && e.mode&0o100 != 0,
		ModifiedAt: e.modifiedAt, Mode: e.mode, Inode: e.inode,
	}
}

func (e fileEntry) transfer(name string) sandbox.Transfer {
	sum := sha256.Sum256(e.content)
	return sandbox.Transfer{FileInfo: e.describe(name), SHA256: hex.EncodeToString(sum[:])}
}

func wrongKind(name string, got, want sandbox.Kind) error {
	return sandbox.ErrConflict.Errorf("%.200q is a %s; name a %s", name, got, want)
}

func overCap(name string, maxBytes int64) error {
	return sandbox.ErrTooLarge.Errorf("%.200q is over the cap of %d bytes; raise the cap", name, maxBytes)
}
