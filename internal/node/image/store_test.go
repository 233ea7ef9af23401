//go:build linux

package image

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// reopen stands for another process: a flock belongs to an open file, so it
// works within a process just as it does between two.
func reopen(t *testing.T, s *Store) *Store {
	t.Helper()
	other, err := Open(filepath.Dir(s.dir))
	must(t, err)
	return other
}

func TestImageInUseIsNotRemoved(t *testing.T) {
	s := newStore(t)
	image, err := imageOf(tarOf(file("a", "1"))).install(t, s)
	must(t, err)
	for _, user := range []*Root{acquire(t, s, image.Digest), acquire(t, s, image.Digest)} {
		wantError(t, s, reopen(t, s).RemoveImage(t.Context(), image.Digest), sandbox.ErrConflict, "destroy it first")
		wantTree(t, user.Path, listing{"a": "1"})
		must(t, user.Close())
	}
	for range 2 {
		must(t, s.RemoveImage(t.Context(), image.Digest))
	}
	wantEmpty(t, s)
	_, err = s.Acquire(image.Digest)
	wantError(t, s, err, sandbox.ErrNotFound, "pull or import")
	_, err = s.Image(t.Context(), image.Digest)
	wantError(t, s, err, sandbox.ErrNotFound, "pull or import")
}

func TestOnlyDigestsNameImages(t *testing.T) {
	s := newStore(t)
	for _, name := range []sandbox.Digest{"", "tools:1", "sha256:../" + stagingDir} {
		_, imageErr := s.Image(t.Context(), name)
		_, installErr := s.InstallImage(t.Context(), name, nil)
		_, acquireErr := s.Acquire(name)
		for _, err := range []error{imageErr, installErr, acquireErr, s.RemoveImage(t.Context(), name)} {
			wantError(t, s, err, sandbox.ErrRejected, "not a digest")
		}
	}
	wantEmpty(t, s)
}

func TestStoreIsPrivate(t *testing.T) {
	wantMode(t, newStore(t).dir, ".", fs.ModeDir|0o700)
}

func TestDamagedImageCanBeRemoved(t *testing.T) {
	s := newStore(t)
	image, err := imageOf().install(t, s)
	must(t, err)
	must(t, os.Truncate(filepath.Join(s.imagePath(nameOf(image.Digest)), descriptionFile), 1))
	_, err = s.Image(t.Context(), image.Digest)
	wantError(t, s, err, sandbox.ErrUnavailable, "remove the image")
	must(t, s.RemoveImage(t.Context(), image.Digest))
	wantEmpty(t, s)
}

func TestOpenReclaimsOnlyAbandonedStaging(t *testing.T) {
	s := newStore(t)
	digest, stream := largeStream()
	_, err := s.InstallImage(t.Context(), digest, interrupted(stream, func() error {
		must(t, os.MkdirAll(filepath.Join(s.dir, stagingDir, "abandoned", rootDir), 0o700))
		other := reopen(t, s)
		if staged, _ := os.ReadDir(filepath.Join(s.dir, stagingDir)); len(staged) != 1 || staged[0].Name() == "abandoned" {
			t.Errorf("staging holds %v; want only the install that is under way", staged)
		}
		_, err := other.Acquire(digest)
		wantError(t, s, err, sandbox.ErrNotFound, "not installed")
		return nil
	}))
	must(t, err)
}

func TestSlowerInstallKeepsTheRootInUse(t *testing.T) {
	s := newStore(t)
	digest, stream := largeStream()
	var first fs.FileInfo
	_, err := s.InstallImage(t.Context(), digest, interrupted(stream, func() error {
		_, err := s.InstallImage(t.Context(), digest, bytes.NewReader(stream))
		must(t, err)
		first, err = os.Stat(acquire(t, s, digest).Path)
		return err
	}))
	must(t, err)
	if second, err := os.Stat(acquire(t, s, digest).Path); err != nil || !os.SameFile(first, second) {
		t.Errorf("the root was replaced (%v)", err)
	}
}

func TestConcurrentUseSeesOnlyWholeImages(t *testing.T) {
	s := newStore(t)
	image := imageOf(tarOf(file("a", "1"), file("z/z", "2")))
	digest, _ := image.seal()
	round := func() error {
		store, err := Open(filepath.Dir(s.dir))
		if err != nil {
			return err
		}
		if _, err := image.install(t, store); err != nil {
			return err
		}
		root, err := store.Acquire(digest)
		if errors.Is(err, sandbox.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		_, first := os.Stat(filepath.Join(root.Path, "a"))
		_, last := os.Stat(filepath.Join(root.Path, "z/z"))
		if err := errors.Join(first, last, root.Close()); err != nil {
			return err
		}
		if err := store.RemoveImage(t.Context(), digest); !errors.Is(err, sandbox.ErrConflict) {
			return err
		}
		return nil
	}
	descriptors := countDescriptors(t)
	var workers sync.WaitGroup
	for range 6 {
		workers.Go(func() {
			for range 15 {
				if err := round(); err != nil {
					t.Error(err)
				}
			}
		})
	}
	workers.Wait()
	must(t, s.RemoveImage(t.Context(), digest))
	wantEmpty(t, s)
	if now := countDescriptors(t); now > descriptors {
		t.Errorf("%d descriptors leaked", now-descriptors)
	}
}

func countDescriptors(t *testing.T) int {
	open, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	return len(open)
}

func BenchmarkAcquire(b *testing.B) {
	s := newStore(b)
	image, err := imageOf().install(b, s)
	must(b, err)
	for name, digest := range map[string]sandbox.Digest{"installed": image.Digest, "host": sandbox.HostImage} {
		b.Run(name, func(b *testing.B) {
			acquire(b, s, digest)
			for b.Loop() {
				root, err := s.Acquire(digest)
				must(b, err)
				must(b, root.Close())
			}
		})
	}
}

func TestImagesOfAnEarlierLayoutAreReclaimed(t *testing.T) {
	top := t.TempDir()
	earlier := &Store{dir: filepath.Join(top, earlierLayouts[0])}
	for _, dir := range []string{earlier.imagePath("used"), earlier.imagePath("unused"), filepath.Join(earlier.dir, stagingDir)} {
		must(t, os.MkdirAll(dir, 0o700))
	}
	used, err := earlier.acquire("used")
	must(t, err)
	defer used.Close()

	_, err = Open(top)
	must(t, err)
	if got := list(t, earlier.dir); !maps.Equal(got, listing{imagesDir: "/", imagesDir + "/used": "/", stagingDir: "/"}) {
		t.Errorf("the earlier layout holds %v", got)
	}
}
