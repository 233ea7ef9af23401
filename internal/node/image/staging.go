//go:build linux

package image

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A staging directory holds an image that is out of view, on its way into the
// store or out of it. It ends with discard, published or not.
type staging struct {
	path  string
	owner *dirLock
}

func (s *Store) newStagingPath() string {
	return filepath.Join(s.dir, stagingDir, rand.Text())
}

// stage makes an empty staging directory.
func (s *Store) stage() (*staging, error) {
	// Between its creation and its lock, the directory looks abandoned.
	store, err := lockDir(s.dir, unix.LOCK_SH)
	if err != nil {
		return nil, err
	}
	defer store.release()
	path := s.newStagingPath()
	if err := os.Mkdir(path, 0o700); err != nil {
		return nil, err
	}
	owner, err := lockDir(path, unix.LOCK_EX)
	if err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	return &staging{path: path, owner: owner}, nil
}

// publish brings a staged image, already synced, into view. If another process
// was quicker, its copy stays: the name determines the content.
func (s *Store) publish(staged *staging, name string) error {
	store, err := lockDir(s.dir, unix.LOCK_EX)
	if err != nil {
		return err
	}
	if err = os.Rename(staged.path, s.imagePath(name)); err == nil {
		staged.owner.release()
	}
	store.release()
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncPath(filepath.Join(s.dir, imagesDir))
}

// remove deletes an image. It returns EWOULDBLOCK if the image is in use.
func (s *Store) remove(name string) error {
	withdrawn, err := s.withdraw(name)
	if err != nil {
		return err
	}
	// Without this, a crash could bring the name back over half an image.
	if err := syncPath(filepath.Join(s.dir, imagesDir)); err != nil {
		withdrawn.owner.release()
		return err
	}
	return withdrawn.discard()
}

// withdraw takes an unused image out of view.
func (s *Store) withdraw(name string) (*staging, error) {
	store, err := lockDir(s.dir, unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	defer store.release()
	owner, err := lockDir(s.imagePath(name), unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		return nil, err
	}
	path := s.newStagingPath()
	if err := os.Rename(s.imagePath(name), path); err != nil {
		owner.release()
		return nil, err
	}
	return &staging{path: path, owner: owner}, nil
}

func (st *staging) discard() error {
	defer st.owner.release()
	return os.RemoveAll(st.path)
}

// reclaimStaging deletes the staging directories whose owners died. One that
// resists harms no sandbox, so it is left for the next try.
func (s *Store) reclaimStaging() {
	entries, _ := os.ReadDir(filepath.Join(s.dir, stagingDir))
	for _, entry := range entries {
		if abandoned, err := s.adopt(filepath.Join(s.dir, stagingDir, entry.Name())); err == nil {
			_ = abandoned.discard()
		}
	}
}

// adopt takes over a staging directory, unless its owner lives.
func (s *Store) adopt(path string) (*staging, error) {
	store, err := lockDir(s.dir, unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	defer store.release()
	owner, err := lockDir(path, unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		return nil, err
	}
	return &staging{path: path, owner: owner}, nil
}
