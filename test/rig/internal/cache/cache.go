// Package cache keeps what test rigs are slow to build, in the user's cache
// directory, so that it outlives test runs and checkouts.
package cache

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// Path returns what [Dir] will, for a build that must know where it ends up.
func Path(name string, recipe []string) (string, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%q", recipe))
	return filepath.Join(base, "glovebox", fmt.Sprintf("%s-%x", name, key[:8])), nil
}

// Dir returns the directory that holds the result of recipe, calling build to
// fill an empty directory if there is none yet. The recipe must spell out
// everything that the result depends on. Concurrent callers, in any process,
// wait for one build; a build that fails or is killed is never seen.
func Dir(name string, recipe []string, build func(dir string) error) (string, error) {
	dir, err := Path(name, recipe)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return "", err
	}

	lock := flock.New(dir + ".lock")
	if err := lock.Lock(); err != nil {
		return "", fmt.Errorf("lock %s: %w", dir, err)
	}
	defer lock.Close()

	switch _, err := os.Stat(dir); {
	case err == nil:
		return dir, nil
	case !errors.Is(err, fs.ErrNotExist):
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
		return "", errors.Join(fmt.Errorf("build %s: %w", name, err), os.RemoveAll(partial))
	}
	if err := os.Rename(partial, dir); err != nil {
		return "", err
	}
	return dir, nil
}
