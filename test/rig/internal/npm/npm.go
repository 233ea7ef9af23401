// Package npm installs pinned packages, for rigs that drive official clients, with
// the Node of conda-forge's that runs them. Both are kept in the user's cache directory.
package npm

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/internal/cache"
	"github.com/glovebox-sh/glovebox/test/rig/internal/conda"
)

// Project is a set of packages, which is installed at its first use on a machine.
type Project struct{ install func() (installation, error) }

// installation has the folder of Node's programs, and the one that holds node_modules.
type installation struct{ programs, project string }

// NewProject takes packages as NAME@VERSION.
func NewProject(name string, packages ...string) Project {
	return Project{sync.OnceValues(func() (i installation, _ error) {
		prefix, err := conda.Prefix("node22", "nodejs=22")
		if err != nil {
			return i, err
		}
		i.programs = filepath.Join(prefix, "bin")
		i.project, err = cache.Dir(name, packages, func(dir string) error {
			npm := exec.Command(filepath.Join(i.programs, "npm"), append([]string{"install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"}, packages...)...)
			npm.Env = append(os.Environ(), "PATH="+i.programs+string(os.PathListSeparator)+os.Getenv("PATH"))
			if output, err := npm.CombinedOutput(); err != nil {
				return fmt.Errorf("npm: %w\n%s", err, output)
			}
			return nil
		})
		return i, err
	})}
}

// Node returns a command that has no proxy to use, in the folder that holds node_modules.
func (p Project) Node(tb testing.TB, args ...string) *exec.Cmd {
	tb.Helper()
	i, err := p.install()
	if err != nil {
		tb.Fatal(err)
	}
	cmd := exec.Command(filepath.Join(i.programs, "node"), args...)
	cmd.Dir, cmd.Env = i.project, []string{}
	return cmd
}
