package backup

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// fileID is the same for each name of a file that has several.
func fileID(info fs.FileInfo) (id [2]uint64, shared bool) {
	stat := info.Sys().(*syscall.Stat_t)
	return [2]uint64{stat.Dev, stat.Ino}, stat.Nlink > 1
}

// nextData finds a file's next run of data. Past the last, it is an empty one at the end.
func nextData(file *os.File, offset, size int64) (start, end int64, err error) {
	if start, err = file.Seek(offset, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) {
		return size, size, nil
	} else if err == nil {
		end, err = file.Seek(start, unix.SEEK_HOLE)
	}
	return start, min(end, size), err
}
