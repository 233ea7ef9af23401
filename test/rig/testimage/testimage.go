// Package testimage builds the root file system that tests boot: a small
// Debian with Python and the usual shell tools. It is made by mmdebstrap, of
// this machine's release and from this machine's apt sources, so it needs
// neither Docker nor a registry.
package testimage

import (
	"fmt"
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
	path, err := tarball()
	if err != nil {
		tb.Fatalf("test image: %v", err)
	}
	return path
}

func tarball() (string, error) {
	const name = "rootfs.tar"
	release, err := hostRelease()
	if err != nil {
		return "", err
	}
	recipe := []string{
		"--variant=essential",
		"--architectures=" + runtime.GOARCH,
		"--include=" + strings.Join(packages, ","),
		"--dpkgopt=force-unsafe-io",
		`--customize-hook=chroot "$1" sh -c 'rm -rf ` + strings.Join(omitted, " ") + `'`,
		release,
	}
	dir, err := cache.Dir("testimage", recipe, func(dir string) error {
		sources, err := hostSources(release)
		if err != nil {
			return err
		}
		args := slices.Concat(recipe, []string{filepath.Join(dir, name)}, sources)
		if output, err := exec.Command("mmdebstrap", args...).CombinedOutput(); err != nil {
			return fmt.Errorf("mmdebstrap: %w\n%s", err, output)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, name), nil
}
