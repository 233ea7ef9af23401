package files

import (
	"cmp"
	"context"
	"crypto/sha256"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const maxErrorBytes = 2 << 10

// The values that a workspace can give.
var (
	codes = []sandbox.Code{
		sandbox.ErrUnavailable, sandbox.ErrRejected, sandbox.ErrWorkspaceEscape, sandbox.ErrWorkspaceFull,
		sandbox.ErrNotFound, sandbox.ErrConflict, sandbox.ErrTooLarge,
	}
	kinds       = []sandbox.Kind{sandbox.KindFile, sandbox.KindDirectory, sandbox.KindSymlink, sandbox.KindFIFO, sandbox.KindSocket}
	changes     = []sandbox.Change{sandbox.Created, sandbox.Modified, sandbox.Deleted}
	provenances = []sandbox.Provenance{"", sandbox.ToolWritten, sandbox.SandboxWritten, sandbox.UnknownWriter}
	resources   = []sandbox.DiskResource{sandbox.DiskBytes, sandbox.DiskInodes}
)

// readReply returns a reply of which every part is well formed, or else an empty one.
func readReply(ctx context.Context, from io.Reader, maxEntries int) (answer reply, _ error) {
	maxBytes := maxMessageBytes + min(maxListBytes, int64(maxEntries)*(2*sandbox.MaxPathBytes+entryBytes))
	if err := decode(from, maxBytes, maxEntries, &answer); err != nil || !answer.wellFormed(maxEntries) {
		return reply{}, cmp.Or(ctx.Err(), errMalformed)
	}
	if answer.Error != nil {
		return reply{}, answer.Error
	}
	return answer, nil
}

func (r reply) wellFormed(maxEntries int) bool {
	if e := r.Error; e != nil {
		return slices.Contains(codes, e.Code) && len(e.Message) <= maxErrorBytes && utf8.ValidString(e.Message) && !strings.ContainsFunc(e.Message, unicode.IsControl)
	}
	for i, entry := range r.Entries {
		if !isFile(entry, entry.Path) || !isPath(entry.Path) && entry.Path != "." || i > 0 && entry.Path <= r.Entries[i-1].Path {
			return false
		}
	}
	for i, change := range r.Changes {
		if !isChange(change) || i > 0 && change.Path <= r.Changes[i-1].Path {
			return false
		}
	}
	return len(r.Entries)+len(r.Changes) <= maxEntries && slices.Contains(provenances, r.File.Provenance) &&
		!slices.ContainsFunc(r.Exhausted, func(resource sandbox.DiskResource) bool { return !slices.Contains(resources, resource) })
}

func isPath(path string) bool {
	_, err := sandbox.SplitPath(path)
	return err == nil
}

// isFile reports whether info could describe the file at path.
func isFile(info sandbox.FileInfo, path string) bool {
	return cmp.Or(info.Path, ".") == cmp.Or(path, ".") && slices.Contains(kinds, info.Kind) && info.SizeBytes >= 0 && info.Mode <= 0o7777 &&
		len(info.Target) < sandbox.MaxPathBytes && (info.TargetKind == "" || slices.Contains(kinds, info.TargetKind))
}

func isChange(c sandbox.FileChange) bool {
	isDigest := len(c.SHA256) == 2*sha256.Size && strings.Trim(c.SHA256, "0123456789abcdef") == ""
	return isPath(c.Path) && slices.Contains(changes, c.Change) && slices.Contains(kinds, c.Kind) && c.SizeBytes >= 0 && (c.SHA256 == "" || isDigest)
}
