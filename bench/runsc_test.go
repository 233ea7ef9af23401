//go:build linux

package bench

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// bareRunsc is the peer: the same build of gVisor over the host's /usr, with no
// cgroup, workspace, filter or guest.
type bareRunsc struct {
	program, directory string
}

func newBareRunsc(b *testing.B, install *product.Installation, argv ...string) bareRunsc {
	r := bareRunsc{program: filepath.Join(install.Programs, "glovebox-runsc"), directory: b.TempDir()}
	for _, name := range []string{"rootfs/usr", "sidecars"} {
		must(b, os.MkdirAll(filepath.Join(r.directory, name), 0o755))
	}
	for _, name := range []string{"bin", "lib", "lib64"} {
		must(b, os.Symlink("usr/"+name, filepath.Join(r.directory, "rootfs", name)))
	}
	for _, name := range []string{"gvisor_sentry", "gvisor-sentry-prewarmer", "gvisor-proc-umounter"} {
		must(b, os.Symlink(r.program, filepath.Join(r.directory, "sidecars", name)))
	}
	spec, err := json.Marshal(specs.Spec{
		Version: specs.Version,
		Root:    &specs.Root{Path: "rootfs", Readonly: true},
		Mounts:  []specs.Mount{{Destination: "/usr", Type: "bind", Source: "/usr", Options: []string{"rbind", "ro"}}},
		Process: &specs.Process{Args: argv, Cwd: "/", Env: []string{"PATH=/usr/bin"}},
	})
	must(b, err)
	must(b, os.WriteFile(filepath.Join(r.directory, "config.json"), spec, 0o600))
	// runsc keeps a network namespace there, for its next run. First runs that race mount one each.
	b.Cleanup(func() {
		for unix.Unmount(filepath.Join(r.directory, "state", "null-netns"), unix.MNT_DETACH) == nil {
		}
	})
	return r
}

func (r bareRunsc) command(args ...string) *exec.Cmd {
	cmd := exec.Command(r.program, append([]string{"--root", filepath.Join(r.directory, "state"), "--network=none", "--ignore-cgroups"}, args...)...)
	cmd.Env = []string{"GVISOR_SIDECAR_BINARIES_DIR=" + filepath.Join(r.directory, "sidecars")}
	return cmd
}

func (r bareRunsc) run() *exec.Cmd { return r.command("run", "--bundle", r.directory, rand.Text()) }

// start runs a program that prints when it is up, and ends with its stdin. It returns the way to run `true` beside that.
func (r bareRunsc) start(b *testing.B) (execTrue func() *exec.Cmd) {
	sandbox := r.run()
	id := sandbox.Args[len(sandbox.Args)-1]
	stdin, inErr := sandbox.StdinPipe()
	stdout, outErr := sandbox.StdoutPipe()
	must(b, errors.Join(inErr, outErr, sandbox.Start()))
	b.Cleanup(func() { must(b, errors.Join(stdin.Close(), sandbox.Wait())) })
	_, err := stdout.Read(make([]byte, 100))
	must(b, err)
	execTrue = func() *exec.Cmd { return r.command("exec", id, "/usr/bin/true") }
	// The program may print before runsc has saved that it runs.
	for deadline := time.Now().Add(10 * time.Second); execTrue().Run() != nil && time.Now().Before(deadline); {
	}
	return execTrue
}
