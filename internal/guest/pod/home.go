package pod

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
)

// maxHomeEntries bounds the mounts that an image can make us add.
const maxHomeEntries = 64

// coverHome makes /home/user a link to the workspace, as other drivers do in the
// image. The root is read-only, so it mounts a copy of /home, in which the image's
// other entries are bound. It leaves alone a /home that it can't copy.
func coverHome() error {
	const home, user, workspace, cover = "/home", "user", "/workspace", guestwire.GuestDirectory + "/home"
	if target, _ := os.Readlink(filepath.Join(home, user)); target == workspace {
		return nil
	}
	entries, ok := listPlainDir(home, maxHomeEntries)
	if !ok {
		return nil
	}
	if err := errors.Join(os.Mkdir(cover, 0o755), os.Chmod(cover, 0o755), os.Symlink(workspace, filepath.Join(cover, user))); err != nil { //nolint:gosec // Commands enter it.
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); name != user {
			if err := mirror(filepath.Join(home, name), filepath.Join(cover, name), entry.Type()); err != nil {
				return err
			}
		}
	}
	return unix.Mount(cover, home, "", unix.MS_BIND|unix.MS_REC, "")
}

// listPlainDir fails for a link, by which the image could choose what root covers.
func listPlainDir(path string, most int) ([]fs.DirEntry, bool) {
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, false
	}
	defer dir.Close()
	entries, err := dir.ReadDir(most + 1)
	return entries, len(entries) <= most && (err == nil || errors.Is(err, io.EOF))
}

// mirror shows source at target, and follows no link. Devices and FIFOs are dropped, as in an unpacked image.
func mirror(source, target string, kind fs.FileMode) (err error) {
	switch kind {
	case fs.ModeSymlink:
		text, err := os.Readlink(source)
		if err != nil {
			return err
		}
		return os.Symlink(text, target)
	case fs.ModeDir:
		err = os.Mkdir(target, 0o700)
	case 0:
		err = os.WriteFile(target, nil, 0o600)
	default:
		return nil
	}
	if err != nil {
		return err
	}
	return unix.Mount(source, target, "", unix.MS_BIND, "")
}
