//go:build linux

package image

import (
	"archive/tar"
	"errors"
	"io"
	"math"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"
)

// An entry is one file to put in a tree.
type entry struct {
	kind     byte   // a tar type flag
	name     string // clean and relative; "." is the root
	target   string // of a link; clean and relative for a hard one
	mode     uint32
	uid, gid int
	modified time.Time
	content  io.WriterTo // of a regular file
}

// put writes an entry into its parent directory, in place of whatever had its
// name. Only a directory over a directory keeps what was there.
func (t *tree) put(parent *os.File, e entry) error {
	at, base := int(parent.Fd()), path.Base(e.name)
	realPath := path.Join(parent.Name(), base)

	var old unix.Stat_t
	err := unix.Fstatat(at, base, &old, unix.AT_SYMLINK_NOFOLLOW)
	merge := err == nil && e.kind == tar.TypeDir && old.Mode&unix.S_IFMT == unix.S_IFDIR
	if err == nil && !merge {
		err = t.root.RemoveAll(realPath)
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return err
	}

	switch e.kind {
	case tar.TypeReg:
		err = t.putFile(realPath, e)
	case tar.TypeDir:
		if !merge {
			if err := unix.Mkdirat(at, base, 0o700); err != nil {
				return err
			}
		}
		err = t.describeDir(realPath, e)
	case tar.TypeSymlink:
		if err = unix.Symlinkat(e.target, at, base); err == nil {
			err = setOwner(at, base, e)
		}
	case tar.TypeLink:
		return t.putHardLink(at, base, e.target)
	default:
		// A device would be the host's, and a FIFO would connect the sandboxes
		// that share this root.
		return nil
	}
	if err != nil {
		return err
	}
	return setTime(at, base, e.modified)
}

func (t *tree) putFile(realPath string, e entry) (err error) {
	file, err := t.open(realPath, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if _, err := e.content.WriteTo(file); err != nil {
		return err
	}
	if err := unix.Fchmod(int(file.Fd()), e.mode&0o777); err != nil {
		return err
	}
	return setOwner(int(file.Fd()), "", e)
}

func (t *tree) describeDir(realPath string, e entry) error {
	dir, err := t.open(realPath, unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer dir.Close()
	// The owner keeps full access, so that a user without root can delete the
	// tree. A sandbox gains nothing by it, as its root is read-only.
	if err := unix.Fchmod(int(dir.Fd()), e.mode&(unix.S_ISVTX|0o777)|0o700); err != nil {
		return err
	}
	return setOwner(int(dir.Fd()), "", e)
}

func (t *tree) putHardLink(at int, base, target string) error {
	from, err := t.openDir(path.Dir(target), nil)
	if err != nil {
		return err
	}
	defer from.Close()
	// Without AT_SYMLINK_FOLLOW, a link to a symbolic link is just another one.
	return unix.Linkat(int(from.Fd()), path.Base(target), at, base, 0)
}

// setOwner gives a file its owner where this process can. Where it can't, as in
// a user namespace with one mapped id, the file stays ours.
func setOwner(at int, base string, e entry) error {
	if e.uid < 0 || e.gid < 0 || e.uid > math.MaxInt32 || e.gid > math.MaxInt32 {
		return nil
	}
	err := unix.Fchownat(at, base, e.uid, e.gid, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH)
	if isOneOf(err, unix.EINVAL, unix.EPERM) {
		return nil
	}
	return err
}

// setTime matters because Python and fontconfig validate their caches by it.
func setTime(at int, base string, modified time.Time) error {
	stamp, err := unix.TimeToTimespec(modified)
	if err != nil || modified.IsZero() {
		stamp = unix.Timespec{}
	}
	return unix.UtimesNanoAt(at, base, []unix.Timespec{stamp, stamp}, unix.AT_SYMLINK_NOFOLLOW)
}
