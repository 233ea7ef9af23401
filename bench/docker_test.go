//go:build linux

package bench

import (
	"archive/tar"
	"bytes"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/docker"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// dockerPeer is Docker's own command line and a real daemon, over the host's /usr and with no network.
type dockerPeer struct{ program, socket string }

var containerFlags = []string{"--network=none", "--volume=/usr:/usr:ro", "bare"}

func newDockerPeer(b *testing.B, install *product.Installation) dockerPeer {
	d := dockerPeer{filepath.Join(docker.Programs(b), "usr/bin/docker"), docker.Start(b, install).Socket}
	var skeleton bytes.Buffer
	archive := tar.NewWriter(&skeleton)
	for _, name := range []string{"bin", "lib", "lib64"} {
		must(b, archive.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: "usr/" + name}))
	}
	must(b, archive.Close())
	load := d.command("import", "-", "bare")
	load.Stdin = &skeleton
	succeed(b, load)
	b.Cleanup(func() { succeed(b, d.command("image", "rm", "bare")) })
	return d
}

func (d dockerPeer) command(args ...string) *exec.Cmd {
	return exec.Command(d.program, append([]string{"--host=unix://" + d.socket}, args...)...)
}

func (d dockerPeer) run() *exec.Cmd {
	return d.command(slices.Concat([]string{"run", "--rm"}, containerFlags, []string{"true"})...)
}

// start starts a container, and returns the way to run `true` in it.
func (d dockerPeer) start(b *testing.B) (execTrue func() *exec.Cmd) {
	id := strings.TrimSpace(succeed(b, d.command(slices.Concat([]string{"run", "--detach"}, containerFlags, []string{"sleep", "3600"})...)))
	b.Cleanup(func() { succeed(b, d.command("rm", "--force", id)) })
	return func() *exec.Cmd { return d.command("exec", id, "true") }
}
