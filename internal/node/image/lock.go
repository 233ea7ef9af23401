//go:build linux

package image

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// A dirLock is a flock on a directory. It follows the directory through renames.
type dirLock struct {
	dir  *os.File
	once sync.Once
}

// lockDir locks a directory; how is as for flock(2).
func lockDir(path string, how int) (*dirLock, error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	if err := uninterrupted(func() error { return unix.Flock(int(dir.Fd()), how) }); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return &dirLock{dir: dir}, nil
}

func (l *dirLock) release() {
	l.once.Do(func() {
		// Closing is not enough: a child that another goroutine is starting holds
		// a copy of the descriptor, and so the lock, until it execs.
		l.unlock()
		_ = l.dir.Close()
	})
}

// unlock keeps the directory open, so that no other can get its inode.
func (l *dirLock) unlock() { _ = unix.Flock(int(l.dir.Fd()), unix.LOCK_UN) }

// isOn reports whether two locks are on one directory.
func (l *dirLock) isOn(other *dirLock) bool {
	ours, err := l.dir.Stat()
	theirs, otherErr := other.dir.Stat()
	return err == nil && otherErr == nil && os.SameFile(ours, theirs)
}

func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
