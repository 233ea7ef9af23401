package testimage

import (
	"path/filepath"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/internal/conda"
)

// nodePrefix is apart from /usr/local so that conda's OpenSSL and libstdc++
// can't take the place of Debian's in the other tools.
const nodePrefix = "/opt/node"

// nodePackage is from conda-forge, since Debian's Node is too old for its fetch to use a proxy.
const nodePackage = "nodejs=24"

var tools = image{
	name:     "toolsimage",
	packages: []string{"ca-certificates", "curl", "git", "python3", "python3-pip"},
	stage:    func(dir string) error { return conda.Stage(filepath.Join(dir, "node"), nodePrefix, nodePackage) },
	staged:   []string{"--override-channels", "--channel=conda-forge", "--relocate-prefix=" + nodePrefix, nodePackage},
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
