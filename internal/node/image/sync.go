//go:build linux

package image

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// maxSingleSyncs is the most files that are worth syncing one by one.
const maxSingleSyncs = 128

// sync makes everything in the staging directory durable. One syncfs beats
// thousands of fsyncs, but it also waits for all that the rest of the machine
// has written, which a small tree such as the host image should not have to.
func (st *staging) sync() error {
	var paths []string
	err := filepath.WalkDir(st.path, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if len(paths) == maxSingleSyncs {
			return errors.New("too many files")
		}
		if entry.Type() != fs.ModeSymlink {
			paths = append(paths, path)
		}
		return nil
	})
	if err != nil {
		return st.syncFileSystem()
	}
	for _, path := range paths {
		if err := syncPath(path); isOneOf(err, unix.EACCES, unix.ENAMETOOLONG) {
			return st.syncFileSystem()
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (st *staging) syncFileSystem() error {
	return unix.Syncfs(int(st.owner.dir.Fd()))
}

func syncPath(path string) error {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
