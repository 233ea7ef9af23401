package backup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

var errBusy = errors.New("a live sandbox holds a persistent workspace, which can't be copied while it changes; stop the server first, or add --skip-busy-workspaces")

func (w *writer) addVolumes(root *os.Root, skipBusy bool) error {
	volumes, err := fs.Glob(root.FS(), volumesEntry+"/*/*")
	if err != nil {
		return err
	}
	for _, name := range volumes {
		// A node is making, growing or erasing it.
		if strings.HasPrefix(filepath.Base(name), "scratch-") {
			continue
		}
		switch err := w.addVolume(root, name); {
		case err == nil:
			w.contents.Workspaces++
		case errors.Is(err, errBusy) && skipBusy:
			w.contents.Busy++
		case !errors.Is(err, errDeleted):
			return err
		}
	}
	return nil
}

var errDeleted = errors.New("the workspace has been deleted")

// addVolume holds the lock that a node takes to mount the volume, so a sandbox that wants it waits.
func (w *writer) addVolume(root *os.Root, name string) error {
	lock := flock.New(filepath.Join(root.Name(), name), flock.SetFlag(os.O_RDONLY))
	switch locked, err := lock.TryLock(); {
	case errors.Is(err, fs.ErrNotExist):
		return errDeleted
	case err != nil:
		return err
	case !locked:
		return errBusy
	}
	defer lock.Close()
	err := w.add(root, name)
	held, heldErr := lock.Stat()
	// Deleting or growing a volume moves another into its name, or none.
	if named, namedErr := root.Lstat(name); heldErr != nil || namedErr != nil || !os.SameFile(held, named) {
		return errors.New("a persistent workspace was deleted or replaced while it was being copied; try again")
	}
	return err
}
