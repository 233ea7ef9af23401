//go:build !linux

package backup

import (
	"errors"
	"io/fs"
	"os"
)

var errNotLinux = errors.New("a data directory is on a Linux server; back it up and restore it there")

func fileID(fs.FileInfo) (id [2]uint64, shared bool) { return id, false }

func nextData(*os.File, int64, int64) (start, end int64, _ error) { return 0, 0, errNotLinux }
