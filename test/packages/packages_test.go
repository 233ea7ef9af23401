//go:build linux && integration

package packages

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
	"github.com/glovebox-sh/glovebox/test/rig/testimage"
)

// shell runs a script in a directory, which gets the checkout as $1.
func shell(t *testing.T, directory, script string, args ...string) string {
	t.Helper()
	cmd := exec.Command("bash", append([]string{"-euo", "pipefail", "-c", script, "bash", product.Root(t)}, args...)...)
	cmd.Dir = directory
	outcome := product.Finish(t, cmd)
	if outcome.ExitCode != 0 {
		t.Fatalf("%s\n%+v", script, outcome)
	}
	return outcome.Stdout
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%.3000s", part, text)
		}
	}
}

// openDirectory is like t.TempDir, but any user can enter it.
func openDirectory(t *testing.T) string {
	t.Helper()
	directory := t.TempDir()
	if err := os.Chmod(filepath.Dir(directory), 0o755); err != nil {
		t.Fatal(err)
	}
	return directory
}

// runDemo runs it as root, and as an ordinary user.
func runDemo(t *testing.T, script string, variables ...string) {
	t.Helper()
	for _, user := range []*syscall.Credential{nil, {Uid: 65534, Gid: 65534}} {
		cmd := exec.Command(script)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", append([]string{"PATH=/usr/bin:/bin:/usr/sbin:/sbin"}, variables...), &syscall.SysProcAttr{Credential: user}
		outcome := product.Finish(t, cmd)
		if wantAll(t, outcome.Stdout, "North   7,172.50", "created  report.md", "killed (MEMORY)"); outcome.ExitCode != 0 {
			t.Errorf("as %+v: %+v", user, outcome)
		}
	}
}

func TestInstallFromAClone(t *testing.T) {
	top := openDirectory(t)
	// A machine's own Go settings may turn the version's stamp off.
	shell(t, top, `git -c safe.directory='*' clone -q "file://$1" source; GOFLAGS="$(go env GOFLAGS) -buildvcs=true" make -C source install PREFIX="$PWD/prefix"; mv source/examples/demo .; rm -rf source`)
	runDemo(t, top+"/demo/run.sh", "GLOVEBOX="+top+"/prefix/bin/glovebox")
	wantAll(t, shell(t, top, "prefix/bin/glovebox version"), shell(t, top, `git -c safe.directory='*' -C "$1" describe --tags --exact-match 2>/dev/null | tr -d 'v\n' || git -c safe.directory='*' -C "$1" rev-parse HEAD | head -c 12`))
}

// dist is where the sealed half of the test finds what the other has built.
const dist = "GLOVEBOX_TEST_DIST"

func TestDist(t *testing.T) {
	if os.Getenv(dist) == "" {
		top := openDirectory(t)
		t.Setenv(dist, top)
		shell(t, top, `cd "$1"; go run ./deploy/dist -out "$OLDPWD" -platforms "linux/$2 windows/amd64"`, runtime.GOARCH)
		wantAll(t, shell(t, top, "sha256sum --check SHA256SUMS"), ".tar.gz: OK", ".deb: OK", ".zip: OK")
		wantAll(t, shell(t, top, "python3 -m zipfile --list *.zip"), "/bin/glovebox.exe", "/THIRD-PARTY-LICENSES.txt", "/completions/glovebox.ps1")

		shell(t, top, "mkdir unpacked; tar -xzf *.tar.gz -C unpacked --strip-components 1")
		runDemo(t, top+"/unpacked/examples/demo/run.sh")
		licences := shell(t, top, "cat unpacked/THIRD-PARTY-LICENSES.txt")
		modules := strings.Fields(shell(t, top, `go version -m unpacked/bin/* | awk '$1 == "dep" { print $2 }'`))
		if wantAll(t, licences, append(modules, "gvisor.dev/gvisor", "xterm.js", "Go's runtime")...); len(modules) < 50 {
			t.Errorf("the programs have only the modules %q", modules)
		}
	}
	image := testimage.Tarball(t)
	sealed.Run(t, func(t *testing.T, _ *sealed.Network) {
		output := shell(t, t.TempDir(), `exec bash "$1/test/packages/testdata/deb.sh" "$2" "$3"`, os.Getenv(dist), image)
		wantAll(t, output, "North   7,172.50", "served: 42", "user: glovebox", "completes: sandbox", "removed, with the data kept")
	})
}
