//go:build linux

package box

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/cgroups"
)

// The caps are far above what any test needs, and far below what would harm a machine.
const memoryCap, taskCap = "8G", "8192"

// makeCgroups makes one in each hierarchy. Under version 1 that is beneath our
// own; under version 2 ours has processes, and so can have no capped child.
func (b *Box) makeCgroups(tb testing.TB, name string) {
	tb.Helper()
	parents := []string{"/sys/fs/cgroup"}
	if !cgroups.IsCgroup2UnifiedMode() {
		parents = nil
		own, err := os.ReadFile("/proc/self/cgroup")
		if err != nil {
			tb.Fatalf("box: %v", err)
		}
		for line := range strings.Lines(string(own)) {
			if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); fields[1] != "" {
				parents = append(parents, filepath.Join("/sys/fs/cgroup", strings.TrimPrefix(fields[1], "name="), fields[2]))
			}
		}
	}
	for _, parent := range parents {
		b.Cgroups = append(b.Cgroups, filepath.Join(parent, name))
	}
	removeAtEnd(tb, `find "$path" -depth -type d -delete`, b.Cgroups...)
	for _, group := range b.Cgroups {
		if err := os.Mkdir(group, 0o755); err != nil {
			tb.Fatalf("box: %v", err)
		}
		settings := map[string]string{"memory.limit_in_bytes": memoryCap, "memory.max": memoryCap, "pids.max": taskCap}
		// A new cpuset of version 1 admits nothing.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			if inherited, err := os.ReadFile(filepath.Join(filepath.Dir(group), file)); err == nil {
				settings[file] = string(inherited)
			}
		}
		for file, value := range settings {
			// Each hierarchy has only some.
			if err := cgroups.WriteFile(group, file, value); err != nil && !errors.Is(err, fs.ErrNotExist) {
				tb.Fatalf("box: %v", err)
			}
		}
	}
}
