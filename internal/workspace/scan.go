//go:build linux

package workspace

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// filesPerTask is how much of one directory a worker examines at a time.
const filesPerTask = 512

// scanWorkers leaves most of a large host to its sandboxes.
func scanWorkers() int { return min(runtime.GOMAXPROCS(0), 8) }

// A scan examines every file of a workspace, on several cores, and follows no
// link. It takes from the last snapshot what can't have changed since: the names
// in a directory, and the digest of a file, whose stamp is still the same.
type scan struct {
	workspace *Workspace
	last      *snapshot
	deadline  time.Time
	bytesLeft atomic.Int64
	// busy holds a token for each worker that isn't waiting for others.
	busy chan struct{}
	fail context.CancelCauseFunc

	incomplete atomic.Bool
}

func (w *Workspace) newScan(last *snapshot) *scan {
	s := &scan{workspace: w, last: last, deadline: time.Now().Add(maxWalkTime), busy: make(chan struct{}, w.workers)}
	s.bytesLeft.Store(maxWalkBytes)
	return s
}

// run returns the workspace's root.
func (s *scan) run(ctx context.Context) (*folder, error) {
	scanning, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s.fail = fail
	s.busy <- struct{}{}
	root := &folder{name: ".", path: "."}
	s.read(scanning, s.workspace.config.Root, root, s.last.root, 1)
	return root, cmp.Or(s.workspace.interrupted(ctx), context.Cause(scanning))
}

// read fills in a folder. The earlier one at its path may be nil.
func (s *scan) read(ctx context.Context, parent *os.File, f, earlier *folder, depth int) {
	if depth > maxDepth || s.mustStop(ctx) {
		s.skip(f)
		return
	}
	directory, err := openBeneath(parent, f.name, readDirectory)
	if err == nil {
		defer directory.Close()
		err = s.list(directory, f, earlier)
	}
	if err != nil {
		s.tolerate(f, err)
		return
	}
	var tasks []func()
	at := fd(directory)
	for files := range slices.Chunk(f.files, filesPerTask) {
		tasks = append(tasks, func() { s.examine(ctx, at, f, files) })
	}
	for _, child := range f.folders {
		tasks = append(tasks, func() { s.read(ctx, directory, child, earlier.folder(child.name), depth+1) })
	}
	s.share(tasks)
	f.files = slices.DeleteFunc(f.files, func(file fileState) bool { return file.kind == "" })
}

// share runs the tasks, and gives one away whenever a worker is free.
func (s *scan) share(tasks []func()) {
	var given sync.WaitGroup
	var gave bool
	for i, task := range tasks {
		if i == len(tasks)-1 || !s.hire() {
			task()
			continue
		}
		gave = true
		given.Go(func() {
			defer func() { <-s.busy }()
			task()
		})
	}
	if gave {
		<-s.busy
		given.Wait()
		s.busy <- struct{}{}
	}
}

func (s *scan) hire() bool {
	select {
	case s.busy <- struct{}{}:
		return true
	default:
		return false
	}
}

// list gives a folder its entries, each file in the state that it had before.
func (s *scan) list(directory *os.File, f, earlier *folder) error {
	var stat unix.Stat_t
	if err := unix.Fstat(fd(directory), &stat); err != nil {
		return err
	}
	f.stamp = stampOf(&stat)
	if !s.workspace.stampsDirectories || earlier == nil || earlier.unread.Load() || earlier.stamp != f.stamp || !s.last.settled(f.stamp) {
		return s.listAfresh(directory, f, earlier)
	}
	if err := s.spend(f, earlier.cost); err != nil {
		return err
	}
	f.files = slices.Clone(earlier.files)
	for _, child := range earlier.folders {
		f.folders = append(f.folders, &folder{name: child.name, path: child.path})
	}
	return nil
}

func (s *scan) listAfresh(directory *os.File, f, earlier *folder) error {
	var files, folders []string
	for {
		entries, err := directory.ReadDir(namesPerRead)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		var cost int
		for _, entry := range entries {
			cost += len(f.path) + len(entry.Name()) + entryBytes
			switch {
			case len(f.path)+len("/")+len(entry.Name()) > sandbox.MaxPathBytes:
				// So that the next scan finds it again.
				f.stamp = stamp{}
				s.incomplete.Store(true)
			case entry.IsDir():
				folders = append(folders, entry.Name())
			default:
				files = append(files, entry.Name())
			}
		}
		if err := s.spend(f, cost); err != nil {
			return err
		}
	}
	slices.Sort(files)
	slices.Sort(folders)
	// A name that was replaced while we read may have come twice.
	f.files = make([]fileState, 0, len(files))
	for _, name := range slices.Compact(files) {
		f.files = append(f.files, earlier.file(name))
	}
	for _, name := range slices.Compact(folders) {
		f.folders = append(f.folders, &folder{name: name, path: f.pathOf(name)})
	}
	return nil
}

// spend charges for a folder's entries. One that doesn't fit leaves its room to others.
func (s *scan) spend(f *folder, cost int) error {
	if f.cost += cost; s.bytesLeft.Add(-int64(cost)) >= 0 {
		return nil
	}
	s.bytesLeft.Add(int64(f.cost))
	return errTooManyEntries
}

// examine brings files up to date. One that has gone is left without a kind.
func (s *scan) examine(ctx context.Context, directoryFD int, f *folder, files []fileState) {
	if s.mustStop(ctx) {
		clear(files)
		s.skip(f)
		return
	}
	var stat unix.Stat_t
	for i := range files {
		file := &files[i]
		if err := unix.Fstatat(directoryFD, file.name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			file.kind = ""
			s.tolerate(f, err)
		} else if kind, now := kindOf(&stat), stampOf(&stat); kind == sandbox.KindDirectory {
			file.kind = ""
		} else if now != file.stamp || kind != file.kind || !s.last.settled(now) {
			*file = fileState{name: file.name, kind: kind, stamp: now}
		}
	}
}

func (s *scan) mustStop(ctx context.Context) bool {
	return s.workspace.interrupted(ctx) != nil || time.Now().After(s.deadline)
}

func (s *scan) tolerate(f *folder, err error) {
	if unreadable(err) {
		s.skip(f)
	} else if !vanished(err) {
		s.fail(err)
	}
}

func (s *scan) skip(f *folder) {
	f.unread.Store(true)
	s.incomplete.Store(true)
}
