//go:build linux

package workspace

import (
	"cmp"
	"context"
	"crypto/sha256"
	"io"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// maxHashTime bounds a snapshot's hashing, however large the budget.
const maxHashTime = time.Minute

// A placedFile is a file of a snapshot, with its path.
type placedFile struct {
	*fileState
	path string
}

// hashFiles fills in the missing digests, within the budget. Small files go first,
// so that a sparse one can't use up the budget of the others.
func (w *Workspace) hashFiles(ctx context.Context, taken *snapshot, cleanPages func() error) error {
	var pending []placedFile
	digests := map[stamp]digest{}
	taken.root.eachFile(func(in *folder, file *fileState) {
		if !file.hashed() && (file.kind == sandbox.KindFile || file.kind == sandbox.KindSymlink) {
			pending, digests[file.stamp] = append(pending, placedFile{file, in.pathOf(file.name)}), digest{}
		}
	})
	if len(pending) == 0 {
		return nil
	}
	// Moving a directory leaves the stamps of its files as they were.
	w.latest.root.eachFile(func(_ *folder, file *fileState) {
		if _, wanted := digests[file.stamp]; wanted && file.hashed() && w.latest.settled(file.stamp) {
			digests[file.stamp] = file.digest
		}
	})
	slices.SortStableFunc(pending, func(a, b placedFile) int { return cmp.Compare(a.stamp.Size, b.stamp.Size) })

	hashing, cancel := context.WithTimeout(ctx, maxHashTime)
	defer cancel()
	budget := w.config.HashBudget
	for _, file := range pending {
		// The hard links to one file cost the budget once.
		if file.digest = digests[file.stamp]; !file.hashed() && w.interrupted(hashing) == nil {
			if err := cleanPages(); err != nil {
				return err
			}
			budget -= w.hash(hashing, file, budget)
			digests[file.stamp] = file.digest
		}
		taken.unhashed = taken.unhashed || !file.hashed()
	}
	return w.interrupted(ctx)
}

// hash sets a file's digest, and returns the bytes that it read. Whatever keeps
// it from the content leaves the digest unknown, which the report then admits.
func (w *Workspace) hash(ctx context.Context, file placedFile, budget int64) int64 {
	if file.kind == sandbox.KindSymlink {
		if kind, target, err := w.inspect(file.path); err == nil && kind == file.kind {
			file.digest = sha256.Sum256([]byte(target))
		}
		return 0
	}
	content, stat, err := w.openRegular(file.path)
	if err != nil {
		return 0
	}
	defer content.Close()
	if file.stamp = stampOf(stat); stat.Size > budget {
		return 0
	}
	n, sum, err := w.copyHashed(ctx, io.Discard, content, stat.Size)
	if err == nil && n == stat.Size {
		file.digest = sum
	}
	return n
}
