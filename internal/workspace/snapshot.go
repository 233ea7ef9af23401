//go:build linux

package workspace

import (
	"context"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// A snapshot is the state of everything in a workspace. The zero value knows nothing.
type snapshot struct {
	root *folder
	// incomplete is set if anything was left out, and unhashed if a digest is missing.
	incomplete, unhashed bool
	// trustedBefore is the ctime from which a stamp could hide a later change.
	trustedBefore int64
	// portChanges is the count of the port's changes that had ended when it began.
	portChanges int64
}

// settled reports whether what still has a stamp is as the snapshot found it. What
// was as fresh as the snapshot could change again within the same tick of the
// clock, and keep its stamp. Like git, we look at that again.
func (s *snapshot) settled(found stamp) bool { return found.ChangedAt < s.trustedBefore }

// A folder is a directory's part of a snapshot. Its methods take nil for an empty one.
type folder struct {
	name, path string
	stamp      stamp
	// Both are sorted by name.
	files   []fileState
	folders []*folder
	// cost is what its entries count for, against [maxWalkBytes].
	cost int
	// unread says that it may have more entries, at any depth.
	unread atomic.Bool
}

type fileState struct {
	name  string
	kind  sandbox.Kind
	stamp stamp
	// digest is of a file's content or a link's target. Zero means unknown.
	digest digest
}

func (f *fileState) hashed() bool { return f.digest != digest{} }

func (f *folder) pathOf(name string) string {
	if f.path == "." {
		return name
	}
	return f.path + "/" + name
}

func (f *folder) folder(name string) *folder {
	if f != nil {
		if i, ok := slices.BinarySearchFunc(f.folders, name, func(child *folder, name string) int { return strings.Compare(child.name, name) }); ok {
			return f.folders[i]
		}
	}
	return nil
}

// file returns only the name of one that isn't there.
func (f *folder) file(name string) fileState {
	if f != nil {
		if i, ok := slices.BinarySearchFunc(f.files, name, func(file fileState, name string) int { return strings.Compare(file.name, name) }); ok {
			return f.files[i]
		}
	}
	return fileState{name: name}
}

// eachFile visits the files at every depth.
func (f *folder) eachFile(visit func(*folder, *fileState)) {
	if f == nil {
		return
	}
	for i := range f.files {
		visit(f, &f.files[i])
	}
	for _, child := range f.folders {
		child.eachFile(visit)
	}
}

// snapshot takes the next one, and usually keeps it as the latest. The caller holds commandMu.
func (w *Workspace) snapshot(ctx context.Context) (*snapshot, error) {
	state, err := openBeneath(w.config.State, ".", readDirectory)
	if err != nil {
		return nil, err
	}
	defer state.Close()
	taken := &snapshot{portChanges: w.portChanges.Load(), trustedBefore: math.MinInt64}
	if !w.inMemory {
		if taken.trustedBefore, err = volumeTime(state); err != nil {
			return nil, err
		}
	}
	scan := w.newScan(w.latest)
	if taken.root, err = scan.run(ctx); err != nil {
		return nil, err
	}
	taken.incomplete = scan.incomplete.Load()
	// A write through a mapping moves ctime only if it finds the page clean. So a
	// digest can be kept only if the pages were cleaned before they were hashed.
	// With nothing to hash, the snapshot is spared the wait.
	if err := w.hashFiles(ctx, taken, sync.OnceValue(func() error { return unix.Syncfs(fd(state)) })); err != nil {
		return nil, err
	}
	if w.latest = taken; outweighs(taken, state) {
		w.latest = &snapshot{}
	}
	return taken, nil
}

// keptFilesPerInode is above what package managers' hard links come to.
const keptFilesPerInode = 4

// outweighs reports whether keeping a snapshot would let an idle sandbox hold memory
// that no quota counts: hard links take no inode.
func outweighs(taken *snapshot, state *os.File) bool {
	var files uint64
	taken.root.eachFile(func(*folder, *fileState) { files++ })
	var volume unix.Statfs_t
	return unix.Fstatfs(fd(state), &volume) == nil && volume.Files > 0 && files > keptFilesPerInode*volume.Files
}
