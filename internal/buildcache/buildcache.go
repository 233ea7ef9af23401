// Package buildcache keeps what is slow to build in the user's cache directory,
// so that it outlives data directories, test runs and checkouts.
package buildcache

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const lockRetry = 50 * time.Millisecond

// An Entry is the result of one recipe.
type Entry struct {
	Name string
	// Recipe must spell out everything that the result depends on.
	Recipe []string
	// Rebuild replaces the result that there is, once another has been built.
	Rebuild bool
	// Waiting, if set, is called before waiting for another caller's build.
	Waiting func()
}

// Path returns what [Entry.Dir] will, for a build that must know where it ends up.
func (e Entry) Path() (string, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("there is no cache directory (%w); name one with XDG_CACHE_HOME", err)
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%q", e.Recipe))
	return filepath.Join(base, "glovebox", fmt.Sprintf("%s-%x", e.Name, key[:8])), nil
}

// Dir returns the directory that holds the result, calling build to fill an
// empty directory if there is none yet. Concurrent callers, in any process, wait
// for one build; a build that fails or is killed is never seen.
func (e Entry) Dir(ctx context.Context, build func(dir string) error) (string, error) {
	dir, err := e.Path()
	if err != nil {
		return "", err
	}
	lock, err := e.lock(ctx, dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()

	switch _, err := os.Stat(dir); {
	case err == nil && !e.Rebuild:
		return dir, nil
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return "", err
	}

	partial := dir + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return "", err
	}
	if err := os.Mkdir(partial, 0o755); err != nil {
		return "", err
	}
	if err := build(partial); err != nil {
		return "", errors.Join(err, os.RemoveAll(partial))
	}
	return dir, replace(dir, partial)
}

func (e Entry) lock(ctx context.Context, dir string) (*flock.Flock, error) {
	lock, locked := flock.New(dir+".lock"), false
	err := os.MkdirAll(filepath.Dir(dir), 0o755)
	if err == nil {
		locked, err = lock.TryLock()
	}
	if err != nil {
		return nil, fmt.Errorf("can't use the cache (%w); fix that, or name another directory with XDG_CACHE_HOME", err)
	}
	if !locked {
		if e.Waiting != nil {
			e.Waiting()
		}
		_, err = lock.TryLockContext(ctx, lockRetry)
	}
	return lock, err
}

// replace moves the old result away before deleting it, so that half of one is never seen.
func replace(dir, built string) error {
	old := dir + ".old"
	if err := os.RemoveAll(old); err != nil {
		return err
	}
	if err := os.Rename(dir, old); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return errors.Join(os.Rename(built, dir), os.RemoveAll(old))
}
