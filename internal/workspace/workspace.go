//go:build linux

package workspace

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Config describes the directories of a workspace.
type Config struct {
	// Root is the directory that the sandbox sees.
	Root *os.File
	// State holds staging files and the provenance record. It must be on Root's
	// mount, and out of the sandbox's reach.
	State *os.File
	// UID and GID are the sandbox's user, as this process sees it.
	UID, GID int
	// HashBudget caps the bytes hashed before a command, and again after it.
	HashBudget int64
	// Shared says that other workspaces live on the same volume, so that a hard
	// link could lead to one of their files.
	Shared bool
	// Durable makes each call that changes files, and EndCommand, wait for the disk.
	Durable bool
	// InMemory says that the volume is a tmpfs, where a kernel in between would hide that.
	InMemory bool
}

// Workspace implements [sandbox.Workspace] on a directory. It is safe for
// concurrent use. Each command is bracketed by BeginCommand and EndCommand.
// After Close, calls fail with [sandbox.ErrGone].
type Workspace struct {
	config Config
	// inMemory marks a tmpfs, where a write through a mapping moves no timestamp.
	inMemory bool
	// stampsDirectories marks a file system that is known to move a directory's ctime with each of its entries.
	stampsDirectories bool
	closed            atomic.Bool
	// portChanges counts the calls that may have changed files.
	portChanges atomic.Int64

	// mu guards record, and makes each creation of a name, with its parents, one
	// step. It is never held while content is copied.
	mu     sync.Mutex
	record *record

	// commandMu guards the fields below, and is taken before mu.
	commandMu sync.Mutex
	// before is set from BeginCommand to EndCommand, and after from then to BeginCommand.
	before, after *snapshot
	// latest spares a snapshot the work that the last one has done.
	latest *snapshot
	// workers is how many goroutines a scan may keep busy.
	workers int
}

var _ sandbox.Workspace = (*Workspace)(nil)

// Open returns the workspace in config's directories, which it owns from then
// on, even if it fails. All the room that its own records need is taken now.
func Open(config Config) (*Workspace, error) {
	w := &Workspace{config: config, latest: &snapshot{}, workers: scanWorkers()}
	if err := w.open(); err != nil {
		return nil, errors.Join(portError("opening the workspace", ".", err), w.Close())
	}
	return w, nil
}

func (w *Workspace) open() error {
	if w.config.Root == nil || w.config.State == nil || w.config.UID < 0 || w.config.GID < 0 || w.config.HashBudget <= 0 {
		return sandbox.ErrRejected.Errorf("a workspace needs both of its directories, an owner and a positive hash budget")
	}
	state, err := openBeneath(w.config.State, ".", readDirectory)
	if err != nil {
		return err
	}
	defer state.Close()
	var volume unix.Statfs_t
	if err := unix.Fstatfs(fd(state), &volume); err != nil {
		return err
	}
	w.inMemory = w.config.InMemory || volume.Type == unix.TMPFS_MAGIC
	w.stampsDirectories = slices.Contains([]uint32{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC}, uint32(volume.Type))
	if err := sweepStaged(state); err != nil {
		return err
	}
	w.record, err = openRecord(state)
	return err
}

// Close releases the directories, and leaves their content. A transfer that is
// under way fails at its next buffer. Close may be called again.
func (w *Workspace) Close() error {
	if w.closed.Swap(true) {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	files := []*os.File{w.config.Root, w.config.State}
	if w.record != nil {
		files = append(files, w.record.file)
	}
	var errs []error
	for _, file := range files {
		if file != nil {
			errs = append(errs, file.Close())
		}
	}
	return portError("closing the workspace", ".", errors.Join(errs...))
}

// commit waits, in a durable workspace, until all that has changed is on the
// disk. The caller doesn't hold mu.
func (w *Workspace) commit() error {
	if !w.config.Durable {
		return nil
	}
	state, err := openBeneath(w.config.State, ".", readDirectory)
	if err != nil {
		return err
	}
	defer state.Close()
	// Linux never passes syncfs to a FUSE server. The quota layer takes an fsync here to mean it.
	return errors.Join(unix.Syncfs(fd(state)), state.Sync())
}

// finishChange is the last step of a call that changes files, and returns its error.
func (w *Workspace) finishChange(doing, name string, err error) error {
	if w.portChanges.Add(1); err == nil {
		err = w.commit()
	}
	return portError(doing, name, err)
}

// interrupted returns the reason to give up a call, if there is one.
func (w *Workspace) interrupted(ctx context.Context) error {
	if w.closed.Load() {
		return errClosed
	}
	return ctx.Err()
}
