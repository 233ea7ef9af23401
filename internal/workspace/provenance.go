//go:build linux

package workspace

import (
	"context"
	"crypto/sha256"
	"io"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Provenance implements [sandbox.Workspace].
//
// Only the port's writes are recorded. The sandbox is the one other writer, so
// a file that the record doesn't explain is the sandbox's, whether a command's
// report listed it or not, and even if a background process wrote it.
func (w *Workspace) Provenance(ctx context.Context, name string) (_ sandbox.Provenance, err error) {
	defer func() { err = portError("finding the writer of", name, err) }()
	resolved, err := w.resolveDirectory(ctx, name)
	if err != nil {
		return sandbox.UnknownWriter, err
	}
	file, stat, err := w.openRegular(resolved)
	if err != nil {
		// What can't be read has no bytes to vouch for.
		return sandbox.UnknownWriter, w.interrupted(ctx)
	}
	defer file.Close()

	claim := w.claimOn(resolved, stat)
	if claim.writer != sandbox.ToolWritten {
		return claim.writer, nil
	}
	_, sum, err := w.copyHashed(ctx, io.Discard, file, stat.Size)
	if err != nil {
		return sandbox.UnknownWriter, err
	}
	return claim.writerOf(sum), nil
}

// A claim is what the record says of an open file.
type claim struct {
	writer  sandbox.Provenance
	content digest
}

func (w *Workspace) claimOn(resolved string, stat *unix.Stat_t) claim {
	w.mu.Lock()
	defer w.mu.Unlock()
	written, recorded := w.record.find(stampOf(stat))
	switch forgettable := stampOf(stat).ChangedAt < w.record.header.CompleteFrom; {
	case !recorded && !forgettable:
		return claim{writer: sandbox.SandboxWritten}
	case !written.ByTool || written.Path != pathDigest(resolved):
		return claim{writer: sandbox.UnknownWriter}
	}
	return claim{sandbox.ToolWritten, written.Digest}
}

// writerOf checks the claim against the bytes that were read. A stamp can miss
// a write, so trust rests on them.
func (c claim) writerOf(content digest) sandbox.Provenance {
	if c.writer == sandbox.ToolWritten && content != c.content {
		return sandbox.SandboxWritten
	}
	return c.writer
}

// noteWrite records a file that the port has just put in place, unless the
// sandbox has already replaced it. The caller holds mu.
func (w *Workspace) noteWrite(resolved string, inode uint64, content digest, byTool bool) {
	// Only now is the stamp final: a rename moves ctime.
	if stat, err := w.lstat(resolved); err == nil && stat.Ino == inode {
		w.record.add(portWrite{Stamp: stampOf(stat), Digest: content, Path: pathDigest(resolved), ByTool: byTool})
	}
}

// noteChanges forgets the port's writes that a command changed without moving
// their stamps: through a mapping, or by moving their directory. Undoing the
// change then can't restore trust.
func (w *Workspace) noteChanges(differences []difference) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, d := range differences {
		written, ok := w.record.find(d.stamp)
		// The port may have written the file while the command ran.
		if ok && (d.change == sandbox.Deleted || written.Digest != d.digest || written.Path != pathDigest(d.path)) {
			w.record.forget(d.stamp.Inode)
		}
	}
}

func pathDigest(resolved string) digest { return sha256.Sum256([]byte(resolved)) }
