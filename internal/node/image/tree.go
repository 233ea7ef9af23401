//go:build linux

package image

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// maxLinkHops is Linux's own limit on the links in one path.
const maxLinkHops = 40

// A tree is a root file system under construction, which nothing else touches.
//
// Containment rests on one rule: the kernel never follows a link of the image.
// resolve follows them as a sandbox would, and yields a real path, one with no
// link in it. The kernel sees a real path only through openat2, which refuses
// links and escapes, or through [os.Root]. Every other call takes an open
// directory and a single name, and doesn't follow that name.
type tree struct {
	root *os.Root
	dir  *os.File
}

func createTree(dir string) (*tree, error) {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	file, err := root.Open(".")
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return &tree{root: root, dir: file}, nil
}

func (t *tree) close() {
	_ = t.dir.Close()
	_ = t.root.Close()
}

// open opens a real path, which becomes the file's name.
func (t *tree) open(realPath string, flags int) (*os.File, error) {
	how := unix.OpenHow{
		Flags:   uint64(flags | unix.O_CLOEXEC),
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
	}
	if flags&unix.O_CREAT != 0 {
		how.Mode = 0o600
	}
	var fd int
	err := uninterrupted(func() (err error) {
		fd, err = unix.Openat2(int(t.dir.Fd()), realPath, &how)
		return err
	})
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), realPath), nil
}

// openDir opens the directory that a clean, relative name leads to. missing is
// as for resolve.
func (t *tree) openDir(name string, missing func(realPath string) error) (*os.File, error) {
	// Most names are real paths already.
	dir, err := t.open(name, unix.O_DIRECTORY)
	if !isOneOf(err, unix.ELOOP, unix.ENOENT) {
		return dir, err
	}
	realPath, err := t.resolve(name, missing)
	if err != nil {
		return nil, err
	}
	return t.open(realPath, unix.O_DIRECTORY)
}

// resolve returns the real path of name, as if the tree were the root directory.
// It calls missing, unless that is nil, to create each directory that is absent.
// RESOLVE_IN_ROOT would not do: it can neither say where a name led, which
// whiteouts need, nor create the target of a dangling link.
func (t *tree) resolve(name string, missing func(realPath string) error) (string, error) {
	realPath, hops := ".", 0
	for name != "" {
		var step string
		step, name, _ = strings.Cut(name, "/")
		if step == ".." {
			realPath = path.Dir(realPath)
			continue
		}
		next := path.Join(realPath, step)
		target, err := t.linkTarget(next)
		if errors.Is(err, fs.ErrNotExist) && missing != nil {
			err = missing(next)
		}
		if err != nil {
			return "", err
		}
		if target == "" {
			realPath = next
			continue
		}
		if hops++; hops > maxLinkHops {
			return "", unix.ELOOP
		}
		if path.IsAbs(target) {
			realPath = "."
		}
		name = target + "/" + name
	}
	return realPath, nil
}

// linkTarget returns what a link points to, or "" for any other kind of file.
func (t *tree) linkTarget(realPath string) (string, error) {
	file, err := t.open(realPath, unix.O_PATH|unix.O_NOFOLLOW)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || info.Mode().Type() != fs.ModeSymlink {
		return "", err
	}
	var target [unix.PathMax]byte
	n, err := unix.Readlinkat(int(file.Fd()), "", target[:])
	if err != nil {
		return "", err
	}
	return string(target[:n]), nil
}

// makeDir creates a directory that no entry describes.
func (t *tree) makeDir(realPath string) error {
	parent, err := t.open(path.Dir(realPath), unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer parent.Close()
	if err := unix.Mkdirat(int(parent.Fd()), path.Base(realPath), 0o700); err != nil {
		return err
	}
	dir, err := t.open(realPath, unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Chmod(0o755) // whatever the umask
}

// leadsNowhere reports whether err says that a name has no file behind it.
func leadsNowhere(err error) bool {
	return isOneOf(err, unix.ENOENT, unix.ENOTDIR, unix.ELOOP, unix.ENAMETOOLONG)
}
