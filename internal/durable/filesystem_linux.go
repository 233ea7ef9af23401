package durable

import (
	"os"

	"golang.org/x/sys/unix"
)

// SyncFileSystem does so for all of the file system that holds a path.
func SyncFileSystem(path string) error {
	directory, err := os.Open(path)
	if err != nil {
		return err
	}
	defer directory.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(directory.Fd())))
}
