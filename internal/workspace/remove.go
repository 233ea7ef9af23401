//go:build linux

package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// maxRemoveTime ends a removal that a running process keeps up with.
const maxRemoveTime = time.Minute

// Remove implements [sandbox.Workspace].
func (w *Workspace) Remove(ctx context.Context, name string) (err error) {
	defer func() { err = w.finishChange("removing", name, err) }()
	resolved, err := w.resolve(ctx, name, keepLast)
	if err != nil {
		return err
	}
	parent, err := openBeneath(w.config.Root, path.Dir(resolved), nameDirectory)
	if err != nil {
		return err
	}
	defer parent.Close()
	r := removal{workspace: w, deadline: time.Now().Add(maxRemoveTime)}
	return r.remove(ctx, parent, path.Base(resolved), 0)
}

// A removal deletes one tree, of any depth, with few descriptors.
type removal struct {
	workspace *Workspace
	deadline  time.Time
	// top is the tree's own directory.
	top *os.File
}

func (r *removal) remove(ctx context.Context, parent *os.File, name string, depth int) error {
	if err := unix.Unlinkat(fd(parent), name, 0); !errors.Is(err, unix.EISDIR) {
		return err
	}
	if depth == maxDepth {
		// Going deeper would cost a descriptor a level. A later pass finds it.
		return unix.Renameat(fd(parent), name, fd(r.top), rand.Text())
	}
	for {
		if err := r.empty(ctx, parent, name, depth); err != nil {
			return err
		}
		if err := unix.Unlinkat(fd(parent), name, unix.AT_REMOVEDIR); !errors.Is(err, unix.ENOTEMPTY) {
			return err
		}
	}
}

// empty makes one pass over a directory.
func (r *removal) empty(ctx context.Context, parent *os.File, name string, depth int) error {
	directory, err := openBeneath(parent, name, readDirectory)
	if err != nil {
		return err
	}
	defer directory.Close()
	if depth == 0 {
		r.top = directory
	}
	for {
		if err := r.workspace.interrupted(ctx); err != nil {
			return err
		}
		if time.Now().After(r.deadline) {
			return sandbox.ErrConflict.Errorf("the directory still has entries after %s of removing them; stop what writes there, and try again", maxRemoveTime)
		}
		children, err := directory.Readdirnames(namesPerRead)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, child := range children {
			if err := r.remove(ctx, directory, child, depth+1); err != nil && !isAbsent(err) {
				return err
			}
		}
	}
}
