//go:build linux

package vm

import (
	_ "embed"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/internal/cache"
	"github.com/glovebox-sh/glovebox/test/rig/testimage"
)

var (
	//go:embed build.sh
	buildScript string
	//go:embed init.sh
	initScript string
)

// guestImage returns the directory that build.sh has filled.
func guestImage(tb testing.TB) string {
	tb.Helper()
	tarball := testimage.Tarball(tb)
	dir, err := cache.Dir("vm", []string{buildScript, initScript, tarball}, func(dir string) error {
		build := exec.Command("sh", "-c", buildScript, "build.sh", tarball)
		build.Dir = dir
		build.Stdin = strings.NewReader(initScript)
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, output)
		}
		return nil
	})
	if err != nil {
		tb.Fatalf("vm: %v", err)
	}
	return dir
}
