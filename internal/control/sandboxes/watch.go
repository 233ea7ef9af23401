package sandboxes

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/control/watch"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const (
	// A watch looks again after the shortest pause while things change, and slows to the longest.
	shortestPause = 50 * time.Millisecond
	longestPause  = 400 * time.Millisecond
	// restFactor makes a watch of a big tree rest so many times as long as it looked, up to longestRest.
	restFactor  = 9
	longestRest = 10 * time.Second

	// watchBytes is the memory for one tenant's watches on this replica. Each counts as at least leastWatchBytes.
	watchBytes      = 128 << 20
	leastWatchBytes = 512 << 10
	// maxWatchers caps one sandbox's stored watches.
	maxWatchers = 16
)

// A scanner lists one directory, anew each time.
type scanner func() ([]Entry, error)

// Watched is a directory to watch.
type Watched struct {
	Path      string
	Recursive bool
}

func (w Watched) bounds() listBounds {
	if w.Recursive {
		return listBounds{depth: maxListDepth, entries: watch.MaxEntries}
	}
	return listBounds{depth: 1, entries: watch.MaxEntries}
}

func (w Watched) snapshot(entries []Entry, err error) (watch.Snapshot, error) {
	files := make([]watch.File, len(entries), len(entries)+1)
	for i, entry := range entries {
		files[i] = watch.File{
			// The clone lets go of the directory's part.
			Name: strings.Clone(strings.TrimPrefix(entry.Path[len(w.Path):], "/")), Directory: entry.Kind == sandbox.KindDirectory,
			Mode: entry.Mode, Size: entry.SizeBytes, Inode: entry.Inode, Modified: entry.ModifiedAt.UnixNano(),
		}
	}
	snapshot := watch.NewSnapshot(files)
	if errors.Is(err, errTooMany) || snapshot.Bytes() > watch.MaxBytes {
		return nil, fault.TooLarge.Errorf("%.200q is too big to watch: the limit is %d entries, and %s with their names; watch a directory further down, or without recursion",
			w.Path, watch.MaxEntries, sandbox.Bytes(watch.MaxBytes))
	} else if err != nil {
		return nil, err
	}
	return snapshot, nil
}

// later is snapshot for a directory that was there once, and so may come back.
func (w Watched) later(entries []Entry, err error) (watch.Snapshot, error) {
	if errors.Is(err, sandbox.ErrNotFound) {
		return nil, nil
	}
	return w.snapshot(entries, err)
}

// Watch passes a directory's changes to sink until ctx ends or sink fails. The first call
// says that the watch has begun, and any may have no events. Like a transfer, a watch keeps
// its sandbox from being idle. Outside the workspace it holds a process.
func (f Filesystem) Watch(ctx context.Context, watched Watched, sink func([]watch.Event) error) error {
	region, name, err := f.regionOf(watched.Path)
	if err != nil {
		return err
	}
	s := f.files.service
	return region.scan(ctx, name, watched.bounds(), func(scan scanner) error {
		memory := s.watches.Claim(f.files.caller.Tenant)
		defer memory.Release()
		began, held := time.Now(), int64(0)
		now, err := watched.snapshot(scan())
		for last, pause := now, shortestPause; err == nil; {
			if more := max(now.Bytes(), leastWatchBytes) - held; more > 0 {
				if held += more; !memory.Take(more) {
					return fault.QuotaExceeded.Errorf("the tenant's watches are over %s or %d in number on this replica; stop some", sandbox.Bytes(watchBytes), watchBytes/leastWatchBytes)
				}
			}
			events := now.Since(last)
			if last, pause = now, min(pause+pause/4, longestPause); len(events) > 0 {
				pause = shortestPause
			}
			rest := max(pause, min(restFactor*time.Since(began), longestRest))
			if len(now) < smallTree {
				rest = pause
			}
			if err := sink(events); err != nil {
				return err
			}
			select {
			case <-time.After(rest):
			case <-ctx.Done():
				return ctx.Err()
			case <-s.life.Done():
				return fault.Unavailable.Errorf("this replica is shutting down; watch again through another")
			}
			began = time.Now()
			// A file that is renamed during a look may be seen under neither name.
			if now, err = watched.later(scan()); err == nil && len(now) < len(last) {
				now, err = watched.later(scan())
			}
		}
		return err
	})
}

// smallTree is a number of entries below which a slow look means a busy machine, and not a costly watch.
const smallTree = 500

// AddWatcher begins a watch that its caller polls, through any replica. It holds no process,
// since it looks only when it is asked, and lasts until it is removed or its sandbox ends.
func (f Filesystem) AddWatcher(ctx context.Context, watched Watched) (id string, err error) {
	leave, err := f.files.service.turns.take(ctx, watcherCalls, f.files.address.SandboxID)
	if err != nil {
		return "", err
	}
	defer leave()
	snapshot, err := watched.snapshot(f.listWatched(ctx, watched))
	if err != nil {
		return "", err
	}
	watcher := store.Watcher{SandboxID: f.files.address.SandboxID, ID: idempotency.NewID(), Path: watched.Path, Recursive: watched.Recursive, Snapshot: snapshot.Text()}
	return watcher.ID, f.files.service.db.Update(ctx, store.SandboxLock(f.files.caller.Tenant), func(q store.Queries) error {
		added, err := q.AddWatcher(ctx, watcher, maxWatchers)
		if err == nil && !added {
			return fault.QuotaExceeded.Errorf("the sandbox has %d watchers already, or has just ended; stop one", maxWatchers)
		}
		return err
	})
}

func (f Filesystem) listWatched(ctx context.Context, watched Watched) ([]Entry, error) {
	region, name, err := f.regionOf(watched.Path)
	if err != nil {
		return nil, err
	}
	return region.list(ctx, name, watched.bounds())
}

// PollWatcher returns the changes since the last poll. Of two polls at once, one gets them.
func (f Filesystem) PollWatcher(ctx context.Context, id string) ([]watch.Event, error) {
	leave, err := f.files.service.turns.take(ctx, watcherCalls, f.files.address.SandboxID)
	if err != nil {
		return nil, err
	}
	defer leave()
	watcher, err := f.watcher(ctx, id)
	if err != nil {
		return nil, err
	}
	last, err := watch.Parse(watcher.Snapshot)
	if err != nil {
		return nil, err
	}
	watched := Watched{watcher.Path, watcher.Recursive}
	now, err := watched.later(f.listWatched(ctx, watched))
	if err != nil {
		return nil, err
	}
	events := now.Since(last)
	if len(events) == 0 {
		return nil, nil
	}
	if first, err := f.files.service.db.AdvanceWatcher(ctx, watcher, now.Text()); err != nil || !first {
		return nil, err
	}
	return events, nil
}

// RemoveWatcher ends such a watch.
func (f Filesystem) RemoveWatcher(ctx context.Context, id string) error {
	leave, err := f.files.service.turns.take(ctx, watcherCalls, f.files.address.SandboxID)
	if err != nil {
		return err
	}
	defer leave()
	watcher, err := f.watcher(ctx, id)
	if err != nil {
		return err
	}
	return f.files.service.db.DeleteWatcher(ctx, watcher.SandboxID, id)
}

// watcher returns one to a caller that could have added it.
func (f Filesystem) watcher(ctx context.Context, id string) (store.Watcher, error) {
	s, caller := f.files.service, f.files.caller
	box, err := s.reach(ctx, caller, f.files.address)
	if err != nil {
		return store.Watcher{}, err
	}
	watcher, err := s.db.Watcher(ctx, box.ID, id)
	switch {
	case errors.Is(err, store.ErrNoRecord):
		return watcher, sandbox.ErrNotFound.Errorf("the sandbox has no watcher %.80q; it may have been stopped", id)
	case err != nil:
		return watcher, err
	case Relative(watcher.Path) == watcher.Path:
		return watcher, caller.Require(auth.SandboxExecute)
	}
	return watcher, caller.Require(auth.WorkspaceRead)
}
