// Package conda installs programs from conda-forge, for rigs that need what
// Debian lacks or has too old. It needs micromamba on the PATH.
package conda

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/test/rig/internal/cache"
)

// Prefix returns a directory in which packages, such as "nodejs=22", are
// installed, with their programs in bin. The caller must not change it. The
// first call on a machine downloads them, and callers in any process wait for it.
func Prefix(name string, packages ...string) (dir string, err error) {
	final, err := cache.Path(name, packages)
	if err != nil {
		return "", err
	}
	return cache.Dir(name, packages, func(dir string) error { return Stage(dir, final, packages...) })
}

// Stage installs packages in dir, which is empty or missing, to work once it has
// been moved to final: conda writes that path into libraries and scripts.
func Stage(dir, final string, packages ...string) error {
	micromamba, err := exec.LookPath("micromamba")
	if err != nil {
		return fmt.Errorf("install micromamba on the PATH, to take %v from conda-forge: %w", packages, err)
	}
	// micromamba leaves downloads and records in its home, so it gets one of its
	// own. The user's settings may name a mirror, and go with it.
	home := dir + ".home"
	for _, stale := range []string{dir, home} {
		if err := os.RemoveAll(stale); err != nil {
			return err
		}
	}
	if err := os.Mkdir(home, 0o755); err != nil {
		return err
	}
	defer os.RemoveAll(home)
	users, err := os.UserHomeDir()
	if err != nil {
		return err
	}
	for _, settings := range []string{".condarc", ".mambarc"} {
		if err := os.Symlink(filepath.Join(users, settings), filepath.Join(home, settings)); err != nil {
			return err
		}
	}
	options := []string{"create", "--yes", "--prefix", dir, "--override-channels", "--channel=conda-forge", "--relocate-prefix=" + final}
	cmd := exec.Command(micromamba, slices.Concat(options, packages)...)
	cmd.Env = append(os.Environ(), "HOME="+home, "XDG_CACHE_HOME="+home, "MAMBA_ROOT_PREFIX="+filepath.Join(home, "mamba"))
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("micromamba: %w\n%s", err, output)
	}
	return nil
}
