//go:build linux

package image

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// newHostStore returns a store on a machine that has a little of everything.
func newHostStore(t *testing.T) *Store {
	s := newStore(t)
	s.host = t.TempDir()
	for name, content := range map[string]string{
		"usr/bin/sh": "private", "lib64/ld.so": "private", "etc/ld.so.cache": "private", "etc/ssl/certs/ca.pem": "private",
		"etc/passwd": "private", "etc/hostname": "private", "etc/ssl/private/key.pem": "private", "home/ada/notes": "private",
		"etc/services": "http 80/tcp\n",
	} {
		must(t, os.MkdirAll(filepath.Join(s.host, filepath.Dir(name)), 0o755))
		must(t, os.WriteFile(filepath.Join(s.host, name), []byte(content), 0o644))
	}
	must(t, os.Symlink("usr/bin", filepath.Join(s.host, "bin")))
	return s
}

func TestHostSkeleton(t *testing.T) {
	root := acquire(t, newHostStore(t), sandbox.HostImage)
	wantPrepared(t, root.Path)
	if want := []string{"/usr", "/lib64", "/etc/ld.so.cache", "/etc/ssl/certs"}; !slices.Equal(root.Binds, want) {
		t.Errorf("binds = %q, want %q", root.Binds, want)
	}
	files := list(t, root.Path)
	for name, want := range (listing{
		"usr": "/", "lib64": "/", "etc/ld.so.cache": "", "etc/ssl/certs": "/", "bin": "-> usr/bin", "etc/services": "http 80/tcp\n",
	}) {
		if got, found := files[name]; !found || got != want {
			t.Errorf("%s is %q (%t), want %q", name, got, found, want)
		}
	}
	for name, content := range files {
		if strings.Contains(name+content, "private") || strings.HasPrefix(name, "home/ada") {
			t.Errorf("%s came from the host", name)
		}
	}
}

func TestHostSkeletonFollowsTheMachine(t *testing.T) {
	s := newHostStore(t)
	skeletonWith := func(services string) *Root {
		must(t, os.WriteFile(filepath.Join(s.host, "etc/services"), []byte(services), 0o644))
		root := acquire(t, s, sandbox.HostImage)
		if got := readInside(t, root.Path, "etc/services"); got != services {
			t.Errorf("services = %q, want %q", got, services)
		}
		return root
	}
	inUse := skeletonWith("1")
	if again := skeletonWith("1"); again.Path != inUse.Path {
		t.Errorf("an unchanged machine got a second skeleton")
	}
	unused := skeletonWith("2")
	must(t, unused.Close())
	skeletonWith("3")
	wantPrepared(t, inUse.Path)
	if _, err := os.Stat(unused.Path); err == nil {
		t.Errorf("a stale skeleton was kept")
	}
}

func TestHostImageIsBuiltIn(t *testing.T) {
	s := newStore(t)
	if image, err := s.Image(t.Context(), sandbox.HostImage); err != nil || !slices.Contains(image.Environment, hostPathVariable) {
		t.Errorf("got %v, %v; want an image with a PATH", image, err)
	}
	_, err := s.InstallImage(t.Context(), sandbox.HostImage, nil)
	wantError(t, s, err, sandbox.ErrRejected, "built in")
	wantError(t, s, s.RemoveImage(t.Context(), sandbox.HostImage), sandbox.ErrRejected, "built in")

	root := acquire(t, s, sandbox.HostImage)
	for _, bind := range root.Binds {
		source, err := os.Stat(bind)
		must(t, err)
		if point, err := os.Lstat(filepath.Join(root.Path, bind)); err != nil || point.Mode().Type() != source.Mode().Type() {
			t.Errorf("%s has no mount point of its kind (%v)", bind, err)
		}
	}
}
