//go:build linux

package product

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/baseimage"
	"github.com/glovebox-sh/glovebox/internal/node/image"
	"github.com/glovebox-sh/glovebox/test/rig/internal/cache"
	"github.com/glovebox-sh/glovebox/test/rig/testimage"
)

// AddBase gives the installation the image base, before it has any other. An
// import takes ten seconds, so all installations share one, through hard links.
// A test that seals its network calls [testimage.Base] before it does.
func (i *Installation) AddBase(tb testing.TB) {
	tb.Helper()
	if i.user != nil {
		tb.Fatal("the shared copy of base is root's; import testimage.Base instead")
	}
	tarball := testimage.Base(tb)
	built, err := os.Stat(tarball)
	must(tb, err)
	imported, err := cache.Dir("base-imported", []string{tarball, built.ModTime().UTC().String(), image.LayoutVersion}, func(dir string) error {
		// The last --data-dir counts.
		return runQuietly(i.Command("image", "import", "--data-dir", dir, "--name", baseimage.Name, tarball))
	})
	must(tb, err)

	const index = "catalog/index.json"
	if _, err := os.Stat(filepath.Join(i.DataDir, index)); err == nil {
		tb.Fatal("AddBase must come before any other image")
	}
	copyWith := func(option string) error {
		cmd := exec.Command("cp", "--archive", "--parents", option, "images", "catalog/images", index, i.DataDir)
		cmd.Dir = imported
		return runQuietly(cmd)
	}
	// Links can't cross file systems.
	if copyWith("--link") != nil {
		must(tb, copyWith("--remove-destination"))
	}
}

func runQuietly(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%.2000s", cmd, err, output)
	}
	return nil
}
