// Package debian fetches Debian's packages for rigs. They are never installed, so
// that no service starts and nothing on the machine changes.
package debian

import (
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/glovebox-sh/glovebox/test/rig/internal/cache"
)

// Unpacked returns a directory with the files of the packages, and of no
// dependency. The caller must not change it.
func Unpacked(name string, packages ...string) (string, error) {
	const script = `apt-get download -qq "$@"; for package in *.deb; do dpkg -x "$package" .; rm "$package"; done`
	return build(name, script, packages)
}

// Kernel returns the package of the current kernel for virtual machines.
func Kernel() (string, error) {
	const script = `apt-get download -qq "$(apt-cache depends "$1" | awk '/Depends: linux-image/ { print $2 }')"; mv ./*.deb kernel.deb`
	dir, err := build("kernel", script, []string{"linux-image-cloud-amd64"})
	return filepath.Join(dir, "kernel.deb"), err
}

func build(name, script string, args []string) (string, error) {
	return cache.Dir(name, append([]string{script}, args...), func(dir string) error {
		cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
		cmd.Dir = dir
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w; `apt-get update` may help\n%s", err, output)
		}
		return nil
	})
}
