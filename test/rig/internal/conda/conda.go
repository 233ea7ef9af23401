// Package conda installs programs from conda-forge, for rigs that need what
// Debian lacks or has too old. It needs micromamba on the PATH.
package conda

import (
	"context"

	"github.com/glovebox-sh/glovebox/internal/node/bootstrap"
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
	return cache.Dir(name, packages, func(dir string) error {
		return bootstrap.InstallConda(context.Background(), dir, final, packages...)
	})
}
