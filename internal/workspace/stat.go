//go:build linux

package workspace

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Stat implements [sandbox.Workspace].
func (w *Workspace) Stat(ctx context.Context, name string) (_ sandbox.FileInfo, err error) {
	defer func() { err = portError("examining", name, err) }()
	resolved, err := w.resolveDirectory(ctx, name)
	if err != nil {
		return sandbox.FileInfo{}, err
	}
	stat, err := w.lstat(resolved)
	if err != nil {
		return sandbox.FileInfo{}, err
	}
	return w.describe(path.Clean(name), stat), nil
}

func (w *Workspace) lstat(resolved string) (*unix.Stat_t, error) {
	file, stat, err := w.openStat(resolved, unix.O_PATH)
	if err != nil {
		return nil, err
	}
	return stat, file.Close()
}

// openStat opens a resolved path, and returns the status of what it opened.
func (w *Workspace) openStat(resolved string, flags int) (*os.File, *unix.Stat_t, error) {
	file, err := openBeneath(w.config.Root, resolved, flags)
	if err != nil {
		return nil, nil, err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd(file), &stat); err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, &stat, nil
}

// kindDevice is missing from the port because a sandbox can't make one.
const kindDevice sandbox.Kind = "device"

func kindOf(stat *unix.Stat_t) sandbox.Kind {
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return sandbox.KindFile
	case unix.S_IFDIR:
		return sandbox.KindDirectory
	case unix.S_IFLNK:
		return sandbox.KindSymlink
	case unix.S_IFIFO:
		return sandbox.KindFIFO
	case unix.S_IFSOCK:
		return sandbox.KindSocket
	}
	return kindDevice
}

func (w *Workspace) describe(name string, stat *unix.Stat_t) sandbox.FileInfo {
	info := sandbox.FileInfo{Path: name, Kind: kindOf(stat), ModifiedAt: time.Unix(stat.Mtim.Unix()).UTC()}
	info.Mode, info.Inode, info.Foreign = stat.Mode&^unix.S_IFMT, stat.Ino, int(stat.Uid) != w.config.UID
	// A directory's size says more about the file system than about its content.
	if info.Kind != sandbox.KindDirectory {
		info.SizeBytes = stat.Size
	}
	info.Executable = info.Kind == sandbox.KindFile && stat.Mode&unix.S_IXUSR != 0
	return info
}

// A stamp names one state of one file. It rests on ctime, which a sandbox can't
// set. The provenance record stores it, so its fields are part of that format.
type stamp struct {
	Inode     uint64
	Size      int64
	ChangedAt int64
}

func stampOf(stat *unix.Stat_t) stamp {
	return stamp{Inode: stat.Ino, Size: stat.Size, ChangedAt: stat.Ctim.Nano()}
}

// volumeTime reads the clock that stamps the volume's files, by touching one of
// its directories. That clock may be coarser than ours, or another machine's.
func volumeTime(directory *os.File) (int64, error) {
	if err := unix.UtimesNanoAt(fd(directory), ".", nil, 0); err != nil {
		return 0, err
	}
	var stat unix.Stat_t
	err := unix.Fstat(fd(directory), &stat)
	return stat.Ctim.Nano(), err
}

type digest [sha256.Size]byte

func (d digest) String() string { return hex.EncodeToString(d[:]) }
