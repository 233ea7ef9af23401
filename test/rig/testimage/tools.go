package testimage

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// nodePrefix is apart from /usr/local so that conda's OpenSSL and libstdc++
// can't take the place of Debian's in the other tools.
const nodePrefix = "/opt/node"

// nodeOptions take Node from conda-forge, since Debian's is too old for its
// fetch to use a proxy. conda writes the prefix into libraries and scripts, so
// it must be told where they will be, rather than where they are staged.
var nodeOptions = []string{"--override-channels", "--channel=conda-forge", "--relocate-prefix=" + nodePrefix, "nodejs=24"}

var tools = image{
	name:     "toolsimage",
	packages: []string{"ca-certificates", "curl", "git", "python3", "python3-pip"},
	stage:    stageNode,
	staged:   nodeOptions,
	hooks: []string{
		"--customize-hook=copy-in node " + filepath.Dir(nodePrefix),
		// npm's shebang looks for node on the PATH.
		shellHook("ln -s " + nodePrefix + "/bin/node " + nodePrefix + "/bin/npm /usr/local/bin"),
		removeHook(
			nodePrefix+"/conda-meta",
			nodePrefix+"/include",
			nodePrefix+"/lib/node_modules/npm/docs",
			nodePrefix+"/lib/node_modules/npm/man",
			nodePrefix+"/share",
			// git depends on Perl's library, but doesn't use it to clone.
			"/usr/lib/*/libperl.so*",
			"/usr/lib/*/perl",
			"/usr/share/perl",
		),
	},
}

// Tools is like [Tarball], for an image with curl, git, Python, pip, CA
// certificates, Node 24 and npm. Building it needs micromamba on the PATH.
func Tools(tb testing.TB) string {
	tb.Helper()
	path, err := tools.tarball()
	if err != nil {
		tb.Fatalf("tools image: %v", err)
	}
	return path
}

// stageNode installs Node in dir/node.
func stageNode(dir string) error {
	micromamba, err := exec.LookPath("micromamba")
	if err != nil {
		return fmt.Errorf("install micromamba on the PATH, to take Node 24 from conda-forge: %w", err)
	}
	// micromamba leaves downloads and records in its home, so it gets one of its
	// own. The user's settings may name a mirror, and go with it.
	home, err := os.UserHomeDir()
	if err != nil {
		return err
	}
	for _, settings := range []string{".condarc", ".mambarc"} {
		if err := os.Symlink(filepath.Join(home, settings), filepath.Join(dir, settings)); err != nil {
			return err
		}
	}
	cmd := exec.Command(micromamba, slices.Concat([]string{"create", "--yes", "--prefix", filepath.Join(dir, "node")}, nodeOptions)...)
	cmd.Env = append(os.Environ(), "HOME="+dir, "XDG_CACHE_HOME="+dir, "MAMBA_ROOT_PREFIX="+filepath.Join(dir, "mamba"))
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("micromamba: %w\n%s", err, output)
	}
	return nil
}
