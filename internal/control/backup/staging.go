package backup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/durable"
)

// staging is a directory inside the one that is being restored, which may be a mount
// point. Its methods do nothing if it is nil.
type staging struct{ *os.Root }

func stage(target string) (*staging, error) {
	if err := os.MkdirAll(target, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(target)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() != "lost+found" }) {
		return nil, fmt.Errorf("%q is not empty, and a restore overwrites nothing; stop its server and move it aside, or name another directory", target)
	}
	directory, err := os.MkdirTemp(target, "restoring-")
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(directory)
	if err != nil {
		return nil, errors.Join(err, os.Remove(directory))
	}
	return &staging{root}, nil
}

// publish moves it all into place, once it is on the disk.
func (s *staging) publish() error {
	if s == nil {
		return nil
	}
	entries, err := os.ReadDir(s.Name())
	if err := errors.Join(err, durable.SyncFileSystem(s.Name())); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := os.Rename(filepath.Join(s.Name(), entry.Name()), filepath.Join(filepath.Dir(s.Name()), entry.Name())); err != nil {
			return err
		}
	}
	return durable.SyncFileSystem(s.Name())
}

func (s *staging) discard() error {
	if s == nil {
		return nil
	}
	return errors.Join(s.Close(), os.RemoveAll(s.Name()))
}
