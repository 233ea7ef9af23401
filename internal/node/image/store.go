//go:build linux

package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const (
	// LayoutVersion must change with anything that makes an unpacked image
	// unfit, what prepare writes included. Nothing needs migrating: control
	// installs again whatever a node lacks.
	LayoutVersion = "v2"

	imagesDir       = "images"
	stagingDir      = "staging"
	rootDir         = "root"
	descriptionFile = "image.json"
)

// earlierLayouts differ from this one only in what an image's root holds.
var earlierLayouts = []string{"v1"}

// Store holds a node's images. It is safe for concurrent use, and holds nothing
// open between calls.
type Store struct {
	dir    string
	host   string // the directory that the host image mirrors
	limits limits
}

var _ sandbox.Images = (*Store)(nil)

// Open opens the store in dir, which it creates if need be, and reclaims what
// dead processes left half done.
func Open(dir string) (*Store, error) {
	dir, err := filepath.Abs(filepath.Join(dir, LayoutVersion))
	if err != nil {
		return nil, fmt.Errorf("opening the image store: %w", err)
	}
	// Images hold world-writable directories and files of arbitrary owners. This
	// mode is what keeps the host's other users away from them.
	for _, sub := range []string{imagesDir, stagingDir} {
		if err := os.MkdirAll(filepath.Join(dir, sub), 0o700); err != nil {
			return nil, fmt.Errorf("opening the image store: %w", err)
		}
	}
	s := &Store{dir: dir, host: "/", limits: defaultLimits}
	s.reclaimStaging()
	s.reclaimEarlierLayouts()
	return s, nil
}

// reclaimEarlierLayouts deletes the images that an older release unpacked. One
// that it still uses is left for the next try.
func (s *Store) reclaimEarlierLayouts() {
	for _, version := range earlierLayouts {
		earlier := &Store{dir: filepath.Join(filepath.Dir(s.dir), version)}
		earlier.reclaimStaging()
		entries, _ := os.ReadDir(filepath.Join(earlier.dir, imagesDir))
		for _, entry := range entries {
			_ = earlier.remove(entry.Name())
		}
	}
}

// Image implements [sandbox.Images]. The host image is always present.
func (s *Store) Image(_ context.Context, digest sandbox.Digest) (sandbox.Image, error) {
	if err := digest.Validate(); err != nil {
		return sandbox.Image{}, err
	}
	if digest == sandbox.HostImage {
		return sandbox.Image{Digest: digest, Environment: []string{hostPathVariable}, HasBash: hasBash(s.host, nil)}, nil
	}
	data, err := os.ReadFile(filepath.Join(s.imagePath(nameOf(digest)), descriptionFile))
	if errors.Is(err, fs.ErrNotExist) {
		return sandbox.Image{}, notInstalled(digest)
	}
	if err != nil {
		return sandbox.Image{}, portError("reading the image", err)
	}
	var image sandbox.Image
	if err := json.Unmarshal(data, &image); err != nil {
		return sandbox.Image{}, sandbox.ErrUnavailable.Errorf("the node's copy of the image %s is damaged; remove the image and add it again", digest)
	}
	return image, nil
}

// removalPatience is for another process's sandbox that has just been destroyed.
const removalPatience = time.Second

// RemoveImage implements [sandbox.Images].
func (s *Store) RemoveImage(_ context.Context, digest sandbox.Digest) error {
	if err := digest.Validate(); err != nil {
		return err
	}
	if digest == sandbox.HostImage {
		return sandbox.ErrRejected.Errorf("the image host is built in, and can't be removed")
	}
	err := s.remove(nameOf(digest))
	for deadline := time.Now().Add(removalPatience); errors.Is(err, unix.EWOULDBLOCK) && time.Now().Before(deadline); err = s.remove(nameOf(digest)) {
		time.Sleep(removalPatience / 50)
	}
	switch {
	case err == nil, errors.Is(err, fs.ErrNotExist):
		return nil
	case errors.Is(err, unix.EWOULDBLOCK):
		return sandbox.ErrConflict.Errorf("a sandbox is using the image %s; destroy it first", digest)
	default:
		return portError("removing the image", err)
	}
}

// Root is an image in use. The image can't be removed until Close.
type Root struct {
	// Path is the root directory. Sandboxes share it, so mount it read-only.
	Path string
	// Binds are host paths that the driver binds read-only at the same path
	// inside. Their mount points exist. Only the host image has any.
	Binds []string

	store  *Store
	digest sandbox.Digest
	use    *dirLock
	// bound is what each of Binds was. The host replaces some, such as its cache of libraries.
	bound []fs.FileInfo
}

// Acquire returns an image's root, or [sandbox.ErrNotFound].
func (s *Store) Acquire(digest sandbox.Digest) (*Root, error) {
	root, err := s.acquireDigest(digest)
	if err == nil {
		root.store, root.digest = s, digest
	}
	return root, err
}

func (s *Store) acquireDigest(digest sandbox.Digest) (*Root, error) {
	if err := digest.Validate(); err != nil {
		return nil, err
	}
	if digest == sandbox.HostImage {
		root, err := s.acquireHost()
		return root, portError("preparing the host image", err)
	}
	root, err := s.acquire(nameOf(digest))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, notInstalled(digest)
	}
	return root, portError("opening the image", err)
}

// Loosen lets the image be removed, by any process, until [Root.Hold]. It is for a
// machine that no sandbox has yet.
func (r *Root) Loosen() { r.use.unlock() }

// Hold undoes [Root.Loosen]. It fails if the image is no longer the one that [Store.Acquire] returns.
func (r *Root) Hold() error {
	current, err := r.store.Acquire(r.digest)
	if err != nil {
		return err
	}
	if !r.use.isOn(current.use) || !slices.EqualFunc(r.bound, current.bound, os.SameFile) {
		return errors.Join(errors.New("the image has been replaced"), current.Close())
	}
	r.use.release()
	r.use = current.use
	return nil
}

// Close releases the image. Closing twice is harmless.
func (r *Root) Close() error {
	r.use.release()
	return nil
}

func (s *Store) acquire(name string) (*Root, error) {
	store, err := lockDir(s.dir, unix.LOCK_SH)
	if err != nil {
		return nil, err
	}
	defer store.release()
	use, err := lockDir(s.imagePath(name), unix.LOCK_SH)
	if err != nil {
		return nil, err
	}
	return &Root{Path: filepath.Join(s.imagePath(name), rootDir), use: use}, nil
}

func (s *Store) imagePath(name string) string {
	return filepath.Join(s.dir, imagesDir, name)
}

// nameOf returns the directory name of an image. It has no colon, which mount
// options and Docker's binds take for a separator.
func nameOf(digest sandbox.Digest) string {
	return strings.TrimPrefix(string(digest), "sha256:")
}
