// Package testimage builds the root file systems that tests boot. [Tarball] is a
// small Debian with Python and the usual shell tools; [Tools] has the programs
// that fetch from a network. Both are made by mmdebstrap, of this machine's
// release and from this machine's apt sources, so they need neither Docker nor
// an image registry.
package testimage

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/internal/cache"
)

// packages are installed beside Debian's essential set, which already has
// bash, coreutils, findutils, grep, sed and util-linux. The image is also the
// root of the virtual machine, where Glovebox itself needs e2fsprogs.
var packages = []string{"e2fsprogs", "mount", "procps", "python3"}

// omitted is what no test reads. Tests unpack the image again and again, and
// pay for each file.
var omitted = []string{
	"/usr/lib/*/gconv",
	"/usr/share/bash-completion",
	"/usr/share/doc",
	"/usr/share/info",
	"/usr/share/lintian",
	"/usr/share/locale",
	"/usr/share/man",
	"/var/cache/debconf",
	"/var/lib/dpkg/info",
	"/var/log/*",
	// mmdebstrap copies these from the machine that it runs on.
	"/etc/apt/sources.list*",
	"/etc/hostname",
	"/etc/resolv.conf",
}

// Tarball returns the path of the image as an uncompressed tar file, which
// the caller must not change. The first call on a machine downloads and builds
// it, so a test that seals its network calls Tarball before it does.
func Tarball(tb testing.TB) string {
	tb.Helper()
	path, err := image{name: "testimage", packages: packages}.tarball()
	if err != nil {
		tb.Fatalf("test image: %v", err)
	}
	return path
}

// An image is Debian's essential set, and what is added to it.
type image struct {
	name     string
	packages []string
	// hooks are mmdebstrap's options that change the installed tree.
	hooks []string
	// stage, if set, fills the directory in which the hooks run. staged spells
	// out what it puts there, for the cache.
	stage  func(dir string) error
	staged []string
}

func (i image) tarball() (string, error) {
	const name = "rootfs.tar"
	release, err := hostRelease()
	if err != nil {
		return "", err
	}
	options := slices.Concat([]string{
		"--variant=essential",
		"--architectures=" + runtime.GOARCH,
		"--include=" + strings.Join(i.packages, ","),
		"--dpkgopt=force-unsafe-io",
		removeHook(omitted...),
	}, i.hooks, []string{release})
	dir, err := cache.Dir(i.name, slices.Concat(options, i.staged), func(dir string) error {
		sources, err := hostSources(release)
		if err != nil {
			return err
		}
		staging := filepath.Join(dir, "staging")
		if err := os.Mkdir(staging, 0o755); err != nil {
			return err
		}
		if i.stage != nil {
			if err := i.stage(staging); err != nil {
				return err
			}
		}
		cmd := exec.Command("mmdebstrap", slices.Concat(options, []string{filepath.Join(dir, name)}, sources)...)
		cmd.Dir = staging
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("mmdebstrap: %w\n%s", err, output)
		}
		return os.RemoveAll(staging)
	})
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, name), nil
}

// shellHook runs a script, which has no single quote, inside the image.
func shellHook(script string) string {
	return `--customize-hook=chroot "$1" sh -c '` + script + `'`
}

func removeHook(patterns ...string) string {
	return shellHook("rm -rf " + strings.Join(patterns, " "))
}
