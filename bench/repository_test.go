//go:build linux

package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// checkout makes 50,000 files in 2,550 directories.
const checkout = `
import os
for i in range(50_000):
    directory = f"{i // 1000}/{i // 20 % 50}"
    os.makedirs(directory, exist_ok=True)
    with open(f"{directory}/{i % 20}", "w") as file:
        file.write("x" * 1000)`

// A repository is a sandbox whose workspace is a large, clean checkout.
type repository struct {
	server  *product.Server
	sandbox string
	// workspace is the same directory, in the mount namespace of the node.
	workspace, node string
}

func newRepository(b *testing.B, configuration string) repository {
	install := product.Install(b)
	r := repository{server: install.Serve(b, "pool: {size: 0}")}
	r.sandbox, r.node = r.server.Create(b, map[string]string{"configuration_id": configuration}), strconv.Itoa(install.Processes("glovebox-node")[0])
	root := "/proc/" + r.node + "/root"
	found, _ := filepath.Glob(fmt.Sprintf("%s%s/nodes/*/volume-*/workspace", root, install.DataDir))
	if len(found) != 1 {
		b.Fatalf("the node has the workspaces %q", found)
	}
	r.workspace = strings.TrimPrefix(found[0], root)
	succeed(b, r.onHost("setpriv", "--reuid=1000", "--regid=1000", "--clear-groups", "python3", "-c", checkout))
	// Git hashes again each file that is no older than its index.
	time.Sleep(time.Second)
	succeed(b, r.onHost("sh", "-ec", "git init -q; git add .; git -c user.name=bench -c user.email=bench commit -qm files; chown -R 1000:1000 .git"))
	if changed := succeed(b, r.status()); changed != "" {
		b.Fatalf("the checkout is not clean: %.200s", changed)
	}
	return r
}

// onHost returns a command that runs in the workspace, and outside the sandbox.
func (r repository) onHost(argv ...string) *exec.Cmd {
	cmd := exec.Command("nsenter", append([]string{"--target", r.node, "--mount", "env", "--chdir", r.workspace}, argv...)...)
	cmd.Env = []string{"PATH=/usr/bin", "GIT_DIR=.git", "GIT_WORK_TREE=.", "GIT_OPTIONAL_LOCKS=0"}
	return cmd
}

func (r repository) status() *exec.Cmd { return r.onHost("git", "status", "--short") }
