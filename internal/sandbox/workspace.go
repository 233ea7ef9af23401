package sandbox

import (
	"context"
	"io"
	"time"
)

// WorkspaceRoot is where a sandbox sees its workspace.
const WorkspaceRoot = "/workspace"

// Workspaces is the file port.
type Workspaces interface {
	// Workspace returns the files of a sandbox. The handle is checked on each use.
	Workspace(handle Handle) Workspace
}

// Workspace gives access to one sandbox's files, without entering the sandbox.
//
// Paths are relative to [WorkspaceRoot], and pass through [SplitPath]. Where a
// directory is meant, "." and "" name the root. A symbolic link is followed as
// the sandbox would follow it, and one that leads outside the workspace is
// [ErrWorkspaceEscape].
type Workspace interface {
	// Resolve follows every link in path, and returns the result as the sandbox
	// sees it, beginning with [WorkspaceRoot]. The path need not exist.
	Resolve(ctx context.Context, path string) (string, error)

	// Stat describes what path leads to, following links.
	Stat(ctx context.Context, path string) (FileInfo, error)

	// Read copies a regular file to w. It sends at most the size seen at open,
	// and reports the size and digest of the bytes that it sent. A file over
	// maxBytes is [ErrTooLarge], before any byte is sent.
	Read(ctx context.Context, path string, w io.Writer, maxBytes int64) (Transfer, error)

	// Write replaces or creates a regular file, atomically, with its parents.
	// The sandbox's user owns them all. A failed write changes nothing.
	Write(ctx context.Context, path string, r io.Reader, options WriteOptions) (Transfer, error)

	// List returns the entries of a directory, in byte order of their paths.
	// Links among them are described, not followed.
	List(ctx context.Context, path string, options ListOptions) (Listing, error)

	// Mkdir creates a directory and its parents. It may already exist.
	Mkdir(ctx context.Context, path string) error

	// Symlink creates a link at path, with its parents. The target is stored as
	// given: containment is checked when a link is followed.
	Symlink(ctx context.Context, path, target string) error

	// Remove deletes a file, a link (never its target), or a directory with all
	// that it holds.
	Remove(ctx context.Context, path string) error

	// Rename moves a file, link or directory, and creates the parents of to.
	Rename(ctx context.Context, from, to string) error

	// Provenance says who wrote the bytes that path now leads to.
	Provenance(ctx context.Context, path string) (Provenance, error)
}

// Kind is a type of file.
type Kind string

// The types of file that a sandbox can make.
const (
	KindFile      Kind = "file"
	KindDirectory Kind = "directory"
	KindSymlink   Kind = "symlink"
	KindFIFO      Kind = "fifo"
	KindSocket    Kind = "socket"
)

// FileInfo describes a file in a workspace.
type FileInfo struct {
	// Path is relative to the workspace, and need not be UTF-8.
	Path       string    `json:"path"`
	Kind       Kind      `json:"kind"`
	SizeBytes  int64     `json:"size_bytes"`
	Executable bool      `json:"executable"`
	ModifiedAt time.Time `json:"modified_at"`
	// Mode holds the twelve bits that chmod sets.
	Mode uint32 `json:"mode,omitempty"`
	// Inode stays with a file that is renamed. Another may get it once that is deleted.
	Inode uint64 `json:"inode,omitempty"`
	// Foreign says that the sandbox's user does not own it.
	Foreign bool `json:"foreign,omitempty"`
	// Target is what a link holds, if [ListOptions.Links] asked. TargetKind is of
	// what that leads to, unless that is nothing, or outside the workspace.
	Target     string `json:"target,omitempty"`
	TargetKind Kind   `json:"target_kind,omitempty"`
}

// Transfer describes the bytes that a read or a write moved.
type Transfer struct {
	FileInfo
	// SHA256 is in hex.
	SHA256 string `json:"sha256"`
	// Provenance, after a read, is that of the very bytes that were sent.
	Provenance Provenance `json:"provenance,omitempty"`
}

// WriteOptions are the options of [Workspace.Write].
type WriteOptions struct {
	// MaxBytes is required. Longer content is [ErrTooLarge].
	MaxBytes   int64 `json:"max_bytes"`
	Executable bool  `json:"executable"`
	// KeepMode gives a file that replaces another the permissions of that.
	KeepMode bool `json:"keep_mode,omitempty"`
	// ModifiedAt, if set, is the file's modification time.
	ModifiedAt time.Time `json:"modified_at,omitzero"`
	// ByTool records the content as [ToolWritten]. Only the tool that writes a
	// model's own text sets it.
	ByTool bool `json:"by_tool"`
}

// MaxListEntries caps one listing.
const MaxListEntries = 100_000

// ListOptions are the options of [Workspace.List].
type ListOptions struct {
	Recursive bool `json:"recursive"`
	// MaxEntries lowers [MaxListEntries]. Zero leaves it.
	MaxEntries int `json:"max_entries"`
	// Depth, unless zero, is how many levels a recursive listing has.
	Depth int `json:"depth,omitempty"`
	// Itself asks for the one entry of the path, of any kind, as `ls -d` does.
	Itself bool `json:"itself,omitempty"`
	// Links asks for the targets of links.
	Links bool `json:"links,omitempty"`
}

// Listing is the content of a directory.
type Listing struct {
	Entries   []FileInfo `json:"entries"`
	Truncated bool       `json:"truncated"`
}

// Provenance says who wrote a file, and so how far its content can be trusted.
type Provenance string

// The provenances.
const (
	// ToolWritten holds only while the bytes are those that the tool wrote, and
	// no command has changed the file since.
	ToolWritten    Provenance = "tool_written"
	SandboxWritten Provenance = "sandbox_written"
	// UnknownWriter covers uploads, and any path never seen.
	UnknownWriter Provenance = "unknown"
)
