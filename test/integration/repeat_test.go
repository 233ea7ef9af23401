//go:build integration && linux

package integration

import (
	"io/fs"
	"path/filepath"
	"slices"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func TestTwoHundredRunsLeaveNothing(t *testing.T) {
	install := product.Install(t)
	files := func() (paths []string) {
		err := filepath.WalkDir(install.DataDir, func(path string, _ fs.DirEntry, err error) error {
			paths = append(paths, path)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		return paths
	}
	endings := []struct {
		args     []string
		exitCode int
	}{
		{[]string{"--", "true"}, 0},
		{[]string{"--", "sh", "-c", "echo x > f; setsid sleep 100 & exit 3"}, 3},
		{[]string{"--timeout", "50ms", "--", "sleep", "100"}, 124},
		{[]string{"--max-output", "1KiB", "--", "seq", "1000000"}, 137},
		{[]string{"--disk", "1MiB", "--", "sh", "-c", "head -c 4M /dev/zero > f"}, 137},
	}
	// The first run builds the host image, which stays.
	var afterFirst []string
	for i := range 200 {
		ending := endings[i%len(endings)]
		if outcome := install.Glovebox(t, append([]string{"run"}, ending.args...)...); outcome.ExitCode != ending.exitCode {
			t.Fatalf("run %d, %q: %+v", i+1, ending.args, outcome)
		}
		if i == 0 {
			afterFirst = files()
		}
	}
	install.AssertNothingLeft(t)
	if now := files(); !slices.Equal(now, afterFirst) {
		t.Errorf("the data directory held %q, and now holds %q", afterFirst, now)
	}
}
