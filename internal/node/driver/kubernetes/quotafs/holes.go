//go:build linux

package quotafs

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// keepsHoles tries whether a file system gives a sparse file only the blocks that
// were written, and can say which they are. NFS before 4.2 can't, and others take
// room in larger units.
func keepsHoles(directory int) bool {
	const name, written, size = ".quotafs-probe", 65, 256
	fd, err := openBeneath(directory, name, flagsFor(unix.S_IFREG)|unix.O_CREAT|unix.O_TRUNC)
	if err != nil {
		return false
	}
	defer func() {
		unix.Close(fd)
		_ = unix.Unlinkat(directory, name, 0) // If it stays, it is charged like any file.
	}()
	if unix.Ftruncate(fd, size*blockBytes) != nil {
		return false
	}
	if _, err := unix.Pwrite(fd, []byte{1}, written*blockBytes); err != nil {
		return false
	}
	var stat unix.Stat_t
	data, err := findData(fd)
	return err == nil && slices.Equal(data, extents{{written, written + 1}}) &&
		unix.Fstat(fd, &stat) == nil && stat.Blocks*sectorBytes <= 2*blockBytes
}

// findData returns the blocks of a file that aren't holes.
func findData(fd int) (extents, error) {
	var data extents
	for hole := int64(0); ; {
		start, err := unix.Seek(fd, hole, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return data, nil
		} else if err != nil {
			return nil, err
		}
		if hole, err = unix.Seek(fd, start, unix.SEEK_HOLE); err != nil {
			return nil, err
		}
		data.add(span{uint64(start) / blockBytes, blocksFor(uint64(hole))})
	}
}
