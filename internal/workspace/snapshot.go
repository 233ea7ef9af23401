//go:build linux

package workspace

import (
	"cmp"
	"context"
	"crypto/sha256"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// maxHashTime bounds a snapshot's hashing, however large the budget.
const maxHashTime = time.Minute

// A snapshot is the state of everything in a workspace but its directories.
type snapshot struct {
	coverage
	// files is sorted by path.
	files []fileState
}

type fileState struct {
	path  string
	kind  sandbox.Kind
	stamp stamp
	// digest is of a file's content or a link's target. Zero means unknown.
	digest digest
}

func (f *fileState) hashed() bool { return f.digest != digest{} }

// snapshot hashes only the files whose stamps it has no digest for. The caller
// holds commandMu.
func (w *Workspace) snapshot(ctx context.Context) (*snapshot, error) {
	state, err := openBeneath(w.config.State, ".", readDirectory)
	if err != nil {
		return nil, err
	}
	defer state.Close()
	began, err := volumeTime(state)
	if err != nil {
		return nil, err
	}
	// A write through a mapping moves ctime only if it finds the page clean. So a
	// digest can be kept only if the pages were cleaned before they were hashed.
	// With nothing to hash, the snapshot is spared the wait.
	cleanPages := sync.OnceValue(func() error { return unix.Syncfs(fd(state)) })

	var files []fileState
	walker := w.newWalker(true, func(name string, stat *unix.Stat_t) error {
		if kindOf(stat) == sandbox.KindDirectory {
			return nil
		}
		files = append(files, fileState{path: name, kind: kindOf(stat), stamp: stampOf(stat), digest: w.digests[stampOf(stat)]})
		return nil
	})
	if err := walker.walk(ctx, ".", "."); err != nil {
		return nil, err
	}
	digests, err := w.hashFiles(ctx, files, cleanPages)
	if err != nil {
		return nil, err
	}
	// A file as fresh as the snapshot could change again within the same tick of
	// the clock, and keep its stamp. Like git, hash it again next time.
	maps.DeleteFunc(digests, func(s stamp, _ digest) bool { return s.ChangedAt >= began || w.inMemory })
	w.digests = digests
	return &snapshot{coverage: walker.coverage, files: files}, nil
}

// hashFiles fills in the missing digests, within the budget, and returns all
// the digests by stamp. Small files go first, so that a sparse one can't use up
// the budget of the others.
func (w *Workspace) hashFiles(ctx context.Context, files []fileState, cleanPages func() error) (map[stamp]digest, error) {
	digests := make(map[stamp]digest, len(files))
	var pending []*fileState
	for i := range files {
		if file := &files[i]; file.hashed() {
			digests[file.stamp] = file.digest
		} else {
			pending = append(pending, file)
		}
	}
	slices.SortStableFunc(pending, func(a, b *fileState) int { return cmp.Compare(a.stamp.Size, b.stamp.Size) })

	hashing, cancel := context.WithTimeout(ctx, maxHashTime)
	defer cancel()
	budget := w.config.HashBudget
	for _, file := range pending {
		// The hard links to one file cost the budget once.
		if file.digest = digests[file.stamp]; file.hashed() || w.interrupted(hashing) != nil {
			continue
		}
		if err := cleanPages(); err != nil {
			return nil, err
		}
		if budget -= w.hash(hashing, file, budget); file.hashed() {
			digests[file.stamp] = file.digest
		}
	}
	return digests, w.interrupted(ctx)
}

// hash sets a file's digest, and returns the bytes that it read. Whatever keeps
// it from the content leaves the digest unknown, which the report then admits.
func (w *Workspace) hash(ctx context.Context, file *fileState, budget int64) int64 {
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
	if file.kind, file.stamp = sandbox.KindFile, stampOf(stat); stat.Size > budget {
		return 0
	}
	n, sum, err := w.copyHashed(ctx, io.Discard, content, stat.Size)
	if err == nil && n == stat.Size {
		file.digest = sum
	}
	return n
}
