package bootstrap

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func checkMicromamba(packages []string) error {
	if _, err := exec.LookPath("micromamba"); err != nil {
		return fmt.Errorf("micromamba is missing; install micromamba on the PATH, to take %s from conda-forge", strings.Join(packages, ", "))
	}
	return nil
}

// InstallConda installs packages from conda-forge in dir, which is empty or missing,
// to work once it has been moved to final: conda writes that path into libraries and scripts.
func InstallConda(ctx context.Context, dir, final string, packages ...string) error {
	if err := checkMicromamba(packages); err != nil {
		return err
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
	if users, err := os.UserHomeDir(); err == nil {
		for _, settings := range []string{".condarc", ".mambarc"} {
			if err := os.Symlink(filepath.Join(users, settings), filepath.Join(home, settings)); err != nil {
				return err
			}
		}
	}
	options := []string{"create", "--yes", "--prefix", dir, "--override-channels", "--channel=conda-forge", "--relocate-prefix=" + final}
	cmd := exec.CommandContext(ctx, "micromamba", slices.Concat(options, packages)...)
	cmd.Env = append(os.Environ(), "HOME="+home, "XDG_CACHE_HOME="+home, "MAMBA_ROOT_PREFIX="+filepath.Join(home, "mamba"))
	if err := run(cmd, func(string) {}); err != nil {
		return fmt.Errorf("%w; check the network, or name a mirror of conda-forge in ~/.condarc", err)
	}
	return nil
}
