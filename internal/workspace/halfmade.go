//go:build linux

package workspace

import (
	"context"
	"os"

	"golang.org/x/sys/unix"
)

// HandOverHalfMade gives the sandbox's user what a kill left with our own. Both gVisor
// and this package make an entry first and set its owner next, and the user could
// neither write nor download one that was cut off in between. Call it while no
// sandbox has the workspace.
func (w *Workspace) HandOverHalfMade(ctx context.Context) error {
	ours := os.Geteuid()
	if ours == w.config.UID {
		return nil
	}
	var k *walker
	k = w.newWalker(true, func(name string, stat *unix.Stat_t) error {
		if int(stat.Uid) != ours || !holdsNothing(stat) {
			return nil
		}
		entry, _, err := w.openStat(name, unix.O_PATH)
		if err != nil {
			return k.tolerate(err)
		}
		defer entry.Close()
		return unix.Fchownat(fd(entry), "", w.config.UID, w.config.GID, unix.AT_EMPTY_PATH)
	})
	return portError("repairing", ".", k.walk(ctx, ".", "."))
}

// holdsNothing tells an entry that leads to no one's data, whoever put it there.
func holdsNothing(stat *unix.Stat_t) bool {
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return true
	case unix.S_IFREG:
		return stat.Nlink == 1 && stat.Size == 0
	case unix.S_IFLNK, unix.S_IFIFO, unix.S_IFSOCK:
		return stat.Nlink == 1
	}
	return false
}
