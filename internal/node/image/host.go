//go:build linux

package image

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const (
	hostPathVariable = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	hostNamePrefix   = "host-"
)

// mirrored is all that a sandbox sees of the host besides /usr. A link is made
// again in the skeleton; anything else is bound, which costs time at each boot.
// Nothing here may be, or contain, a place where keys are kept.
var mirrored = []string{
	"bin", "sbin", "lib", "lib32", "lib64", "libx32", "libexec",
	"etc/alternatives",
	"etc/ld.so.cache",

	// The CA certificates of Debian, then what Arch adds, then Fedora. Fedora's
	// own certs directory is left out, as servers keep combined keys there.
	"etc/ssl/certs",
	"etc/ssl/cert.pem", "etc/ca-certificates/extracted",
	"etc/pki/tls/cert.pem", "etc/pki/tls/certs/ca-bundle.crt", "etc/pki/ca-trust/extracted",
}

// copied are public tables that are small enough not to be worth a bind.
var copied = []string{"etc/services", "etc/protocols"}

// A hostRecipe describes the host image of this machine as it is now.
type hostRecipe struct {
	fixtures []fixture
	binds    []string
	// bound is of each bind but /usr.
	bound []fs.FileInfo
}

func readHostRecipe(host string) (*hostRecipe, error) {
	recipe := &hostRecipe{binds: []string{"/usr"}, fixtures: []fixture{
		dirFixture("usr"),
		linkFixture("var/tmp", "../tmp"),
		linkFixture("etc/mtab", "../proc/self/mounts"),
		linkFixture("etc/os-release", "../usr/lib/os-release"),
		fileFixture("etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\nservices: files\nprotocols: files\n"),
		fileFixture("etc/passwd", "nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n"),
		fileFixture("etc/group", "nogroup:x:65534:\n"),
	}}
	for _, name := range mirrored {
		if err := recipe.mirror(host, name); err != nil && !outOfReach(err) {
			return nil, err
		}
	}
	for _, name := range copied {
		content, err := os.ReadFile(filepath.Join(host, name))
		if err == nil {
			recipe.fixtures = append(recipe.fixtures, fileFixture(name, string(content)))
		} else if !outOfReach(err) {
			return nil, err
		}
	}
	return recipe, nil
}

func outOfReach(err error) bool {
	return leadsNowhere(err) || errors.Is(err, fs.ErrPermission)
}

func (r *hostRecipe) mirror(host, name string) error {
	info, err := os.Lstat(filepath.Join(host, name))
	if err != nil {
		return err
	}
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		target, err := os.Readlink(filepath.Join(host, name))
		if err != nil {
			return err
		}
		r.fixtures = append(r.fixtures, linkFixture(name, target))
	case fs.ModeDir:
		r.fixtures, r.binds, r.bound = append(r.fixtures, dirFixture(name)), append(r.binds, "/"+name), append(r.bound, info)
	case 0:
		r.fixtures, r.binds, r.bound = append(r.fixtures, fileFixture(name, "")), append(r.binds, "/"+name), append(r.bound, info)
	}
	return nil
}

// name is a hash of all that goes into the skeleton, so a skeleton is up to
// date exactly if it exists.
func (r *hostRecipe) name() string {
	hash := sha256.New()
	for _, f := range slices.Concat(r.fixtures, etcFixtures("", ""), mountPoints, []fixture{homeLink}) {
		_, _ = fmt.Fprintf(hash, "%c %o %s %d %s", f.kind, f.mode, f.name, len(f.text), f.text)
	}
	return fmt.Sprintf("%s%x", hostNamePrefix, hash.Sum(nil)[:12])
}

func (s *Store) acquireHost() (*Root, error) {
	recipe, err := readHostRecipe(s.host)
	if err != nil {
		return nil, err
	}
	name := recipe.name()
	root, err := s.acquire(name)
	if errors.Is(err, fs.ErrNotExist) {
		s.removeOtherSkeletons(name)
	}
	// This repeats only if another version of Glovebox takes the new skeleton for
	// a stale one in the instant before it is acquired.
	for errors.Is(err, fs.ErrNotExist) {
		fill := func(t *tree) error { return t.putFixtures(recipe.fixtures) }
		if err := s.build(name, &sandbox.Image{Digest: sandbox.HostImage}, fill); err != nil {
			return nil, err
		}
		root, err = s.acquire(name)
	}
	if err != nil {
		return nil, err
	}
	root.Binds, root.bound = recipe.binds, recipe.bound
	return root, nil
}

// removeOtherSkeletons deletes stale skeletons. One that is in use stays until
// the recipe next changes.
func (s *Store) removeOtherSkeletons(current string) {
	entries, _ := os.ReadDir(filepath.Join(s.dir, imagesDir))
	for _, entry := range entries {
		if name := entry.Name(); name != current && strings.HasPrefix(name, hostNamePrefix) {
			_ = s.remove(name)
		}
	}
}
