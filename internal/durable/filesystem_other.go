//go:build !linux

package durable

import "errors"

// SyncFileSystem takes Linux.
func SyncFileSystem(string) error {
	return errors.New("a data directory is for a Linux server; do this there")
}
