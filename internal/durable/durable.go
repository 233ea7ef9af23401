// Package durable waits until what has been written would outlast a loss of power.
package durable

import (
	"errors"
	"os"
	"runtime"
)

// Sync does so for a file's content, or for the names in a directory.
func Sync(path string) error {
	if runtime.GOOS == "windows" {
		return nil // It refuses to sync what is open only for reading.
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
