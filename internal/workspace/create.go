//go:build linux

package workspace

import (
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Mkdir implements [sandbox.Workspace].
func (w *Workspace) Mkdir(ctx context.Context, name string) (err error) {
	defer func() { err = w.finishChange("making the directory", name, err) }()
	resolved, err := w.resolveDirectory(ctx, name)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.inDirectory(resolved, func(*os.File) error { return nil })
}

// Symlink implements [sandbox.Workspace].
func (w *Workspace) Symlink(ctx context.Context, name, target string) (err error) {
	defer func() { err = w.finishChange("making the link", name, err) }()
	resolved, err := w.resolve(ctx, name, keepLast)
	if err != nil {
		return err
	}
	if target == "" || len(target) >= sandbox.MaxPathBytes || strings.ContainsRune(target, 0) {
		return sandbox.ErrRejected.Errorf("the target of the link %.200q must have from 1 to 4095 bytes, and no NUL", name)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.create(resolved, func(parent *os.File, base string) error {
		if err := unix.Symlinkat(target, fd(parent), base); err != nil {
			return err
		}
		link, stat, err := w.openStat(resolved, unix.O_PATH)
		if err != nil {
			return err
		}
		defer link.Close()
		if kindOf(stat) != sandbox.KindSymlink {
			return unix.EEXIST
		}
		return unix.Fchownat(fd(link), "", w.config.UID, w.config.GID, unix.AT_EMPTY_PATH)
	})
}

// Rename implements [sandbox.Workspace].
func (w *Workspace) Rename(ctx context.Context, from, to string) (err error) {
	defer func() { err = w.finishChange("moving", from, err) }()
	source, err := w.resolve(ctx, from, keepLast)
	if err != nil {
		return err
	}
	destination, err := w.resolve(ctx, to, keepLast)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	stat, err := w.lstat(source)
	if err != nil {
		return err
	}
	sourceParent, err := openBeneath(w.config.Root, path.Dir(source), nameDirectory)
	if err != nil {
		return err
	}
	defer sourceParent.Close()
	err = w.create(destination, func(parent *os.File, base string) error {
		return unix.Renameat(fd(sourceParent), path.Base(source), fd(parent), base)
	})
	switch {
	case errors.Is(err, unix.EINVAL):
		return sandbox.ErrConflict.Errorf("%.200q can't move into itself; choose a name outside it", from)
	case errors.Is(err, unix.ENOTDIR):
		return sandbox.ErrConflict.Errorf("the directory %.200q can't replace the file %.200q; remove that first", from, to)
	case err != nil:
		return err
	}
	if written, ok := w.record.find(stampOf(stat)); ok {
		w.noteWrite(destination, stat.Ino, written.Digest, false)
	}
	return nil
}

// create calls link to make the last component of a resolved path, once the
// parents exist. The caller holds mu.
func (w *Workspace) create(resolved string, link func(parent *os.File, base string) error) error {
	return w.inDirectory(path.Dir(resolved), func(parent *os.File) error { return link(parent, path.Base(resolved)) })
}

// inDirectory calls use with a directory, which it first makes if need be, with
// its parents. On failure it removes those that it made. The caller holds mu.
func (w *Workspace) inDirectory(resolved string, use func(*os.File) error) (err error) {
	directory, err := openBeneath(w.config.Root, ".", nameDirectory)
	if err != nil {
		return err
	}
	var made []string
	defer func() {
		directory.Close()
		if err != nil {
			w.removeEmpty(made)
		}
	}()
	reached := "."
	for component := range strings.SplitSeq(resolved, "/") {
		reached = path.Join(reached, component)
		child, err := openBeneath(directory, component, nameDirectory)
		if errors.Is(err, unix.ENOENT) {
			made = append(made, reached)
			child, err = w.makeDirectory(directory, component)
		}
		if errors.Is(err, unix.ENOTDIR) {
			return sandbox.ErrConflict.Errorf("%.200q is not a directory; remove it, or choose another path", reached)
		} else if err != nil {
			return err
		}
		directory.Close()
		directory = child
	}
	return use(directory)
}

func (w *Workspace) makeDirectory(parent *os.File, name string) (*os.File, error) {
	if err := unix.Mkdirat(fd(parent), name, 0o755); errors.Is(err, unix.EEXIST) {
		// The sandbox was quicker.
		return openBeneath(parent, name, nameDirectory)
	} else if err != nil {
		return nil, err
	}
	directory, err := openBeneath(parent, name, readDirectory)
	if err != nil {
		return nil, err
	}
	if err := w.handOver(directory, 0o755); err != nil {
		directory.Close()
		return nil, err
	}
	return directory, nil
}

// handOver gives an open file to the sandbox's user, whatever our umask.
func (w *Workspace) handOver(file *os.File, mode os.FileMode) error {
	return errors.Join(file.Chmod(mode), file.Chown(w.config.UID, w.config.GID))
}

// removeEmpty removes nested directories, the last first.
func (w *Workspace) removeEmpty(directories []string) {
	for _, resolved := range slices.Backward(directories) {
		if parent, err := openBeneath(w.config.Root, path.Dir(resolved), nameDirectory); err == nil {
			_ = unix.Unlinkat(fd(parent), path.Base(resolved), unix.AT_REMOVEDIR) // It stays if the sandbox has used it.
			parent.Close()
		}
	}
}
