package filetool

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/filewire"
)

func mkdir(name string) error {
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		return filewire.Exists
	}
	return os.MkdirAll(name, 0o755)
}

// checkRemovable comes first, so that a call on "/" or "/tmp" doesn't empty it and then fail.
func checkRemovable(name string) error {
	if _, err := os.Lstat(name); errors.Is(err, unix.ENOTDIR) {
		return filewire.NotFound
	} else if err != nil {
		return err
	}
	var parent, itself unix.Stat_t
	if err := errors.Join(unix.Access(parentOf(name), unix.W_OK), unix.Stat(parentOf(name), &parent), unix.Lstat(name, &itself)); err != nil {
		return err
	}
	if itself.Mode&unix.S_IFMT == unix.S_IFDIR && (itself.Dev != parent.Dev || itself.Ino == parent.Ino) {
		return unix.EBUSY
	}
	return nil
}

func remove(name string) error {
	if err := checkRemovable(name); err != nil {
		return err
	}
	return removeTree(name)
}

// removeTree removes the user's read-only directories too, as the Workspace port does.
func removeTree(name string) error {
	if err := os.RemoveAll(name); !errors.Is(err, unix.EACCES) {
		return err
	}
	_ = filepath.WalkDir(name, func(directory string, entry fs.DirEntry, _ error) error { // The second try says what is wrong.
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(directory, 0o700)
		}
		return nil
	})
	return os.RemoveAll(name)
}

func move(from, to, id string) error {
	if err := checkRemovable(from); err != nil {
		return err
	}
	if strings.HasPrefix(to, from+"/") {
		return filewire.IntoItself
	}
	var source, destination unix.Stat_t
	if err := errors.Join(unix.Stat(parentOf(from), &source), unix.Stat(nearestParent(to), &destination)); err != nil {
		return err
	}
	if source.Dev == destination.Dev {
		if err := rename(from, to); errors.Is(err, unix.EINVAL) {
			return filewire.IntoItself
		} else if !errors.Is(err, unix.EXDEV) {
			return err
		}
	}
	if err := stage(to, id, func(staged string) error { return copyTree(from, staged) }); err != nil {
		return err
	}
	return removeTree(from)
}

// copyTree keeps modes, times and links, as mv does between file systems.
func copyTree(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	case fs.ModeDir:
		err = copyDirectory(from, to, info.Mode().Perm())
	default:
		err = copyFile(from, to)
	}
	if err != nil {
		return err
	}
	return os.Chtimes(to, time.Time{}, info.ModTime())
}

func copyDirectory(from, to string, mode os.FileMode) error {
	children, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	if err := os.Mkdir(to, 0o700); err != nil {
		return err
	}
	for _, child := range children {
		if err := copyTree(from+"/"+child.Name(), to+"/"+child.Name()); err != nil {
			return err
		}
	}
	return os.Chmod(to, mode)
}

func copyFile(from, to string) error {
	source, info, err := openRegular(from)
	if err != nil {
		return err
	}
	defer source.Close()
	return createFile(to, info.Mode().Perm(), func(file *os.File) error {
		// The wrappers keep it to read and write, which every syscall filter allows.
		_, err := io.CopyBuffer(struct{ io.Writer }{file}, io.LimitReader(source, info.Size()), make([]byte, min(max(info.Size(), 1), filewire.MaxData)))
		return err
	})
}
