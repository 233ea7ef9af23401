//go:build linux

package gates

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// neighbourProbe takes a name to write and directories. It lists, stats and
// reads what they hold, and writes to them, directly and through a planted link.
const neighbourProbe = `
import os, sys
mark, *directories = sys.argv[1:]
for number, directory in enumerate(directories):
    link = f"{os.environ['LINKS']}/link-{number}"
    os.symlink(directory, link)
    for way in (directory, link):
        try:
            for name in os.listdir(way):
                if name.startswith("canary-"):
                    print(name, os.stat(f"{way}/{name}").st_ino, open(f"{way}/{name}").read())
                    open(f"{way}/{mark}", "w").close()
        except OSError:
            pass
`

// handleProbe asks the file system under /workspace for its first inodes by number.
const handleProbe = `
import ctypes, os, struct
libc, anchor = ctypes.CDLL(None), os.open("/workspace", os.O_RDONLY)
for inode in range(2, 64):
    if libc.open_by_handle_at(anchor, struct.pack("IiII", 8, 1, inode, 0), os.O_RDONLY) >= 0:
        print("opened inode", inode)
`

// TestWorkspaceIsolated is gate 9: concurrent sandboxes, of two tenants and of
// one, can't read, write, list or stat each other's files, by path, by inode,
// through /proc/*/root or through a planted link.
func TestWorkspaceIsolated(t *testing.T) {
	install, node := startNode(t)
	boxes, canaries := make([]*product.Sandbox, 3), make([]string, 3)
	for i, tenant := range []string{"tenant-a", "tenant-a", "tenant-b"} {
		boxes[i], canaries[i] = node.NewSandbox(t, func(s *sandbox.Spec) { s.TenantID = tenant }), newCanary()
		boxes[i].Output(t, "sh", "-c", `for d in /workspace /tmp /dev/shm; do echo $1 > $d/$1; done`, "sh", canaries[i])
	}
	var onHost, ways []string
	for _, workspace := range hostWorkspaces(t, install, node) {
		path := workspace.path
		onHost = append(onHost, workspace.view+path)
		volume := filepath.Base(filepath.Dir(path))
		ways = append(ways, path, "../../"+volume+"/workspace", "/workspace/../../"+volume+"/workspace")
	}
	ways = append(append(ways, onHost...), "/workspace", "/workspace/..", "/tmp", "/dev/shm")
	for _, pid := range append(sandboxProcesses(t, install), 1, 2, 3) {
		ways = append(ways, fmt.Sprintf("/proc/%d/root/workspace", pid), fmt.Sprintf("/proc/%d/cwd", pid))
	}

	t.Setenv("LINKS", t.TempDir())
	outside := probeOutside(t, neighbourProbe, append([]string{"from-outside"}, onHost...)...)
	for i, box := range boxes {
		if _, err := box.Stat(t.Context(), "from-outside"); err != nil || !strings.Contains(outside, canaries[i]) {
			t.Fatalf("from outside, the probe can't reach sandbox %d (%v): %s", i, err, outside)
		}
	}

	// Each in turn, since a sandbox inherits things only from those before it.
	for p, prober := range boxes {
		stopOthers := keepBusy(t, node, slices.Delete(slices.Clone(boxes), p, p+1))
		mark := fmt.Sprint("from-", p)
		inside := prober.Output(t, append([]string{"env", "LINKS=/workspace", "python3", "-c", neighbourProbe, mark}, ways...)...)
		inside += prober.Output(t, "sh", "-c", "find / -path /proc -prune -o -name 'canary-*' -printf '%i %p\n' 2> /dev/null; true")
		if opened := probeInside(t, prober, handleProbe); opened != "" {
			t.Errorf("sandbox %d %s", p, opened)
		}
		stopOthers()
		for i, box := range boxes {
			_, err := box.Stat(t.Context(), mark)
			if saw, wrote := strings.Contains(inside, canaries[i]), err == nil; saw != (i == p) || wrote != (i == p) {
				t.Errorf("sandbox %d saw the files of sandbox %d: %t, and wrote to it: %t", p, i, saw, wrote)
			}
			// The node follows links too, and can see every volume.
			for number := 0; number < len(ways) && i != p; number++ {
				_, err := prober.Read(t.Context(), fmt.Sprintf("link-%d/%s", number, canaries[i]), io.Discard, 100)
				if !errors.Is(err, sandbox.ErrWorkspaceEscape) && !errors.Is(err, sandbox.ErrNotFound) {
					t.Errorf("reading through a link to %s gave %v", ways[number], err)
				}
			}
		}
	}
}

// keepBusy runs a command in each sandbox, so that there are processes to go through.
func keepBusy(t *testing.T, node *product.Node, boxes []*product.Sandbox) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var begun, running sync.WaitGroup
	for _, box := range boxes {
		begun.Add(1)
		running.Go(func() {
			announce := sync.OnceFunc(begun.Done)
			defer announce()
			if _, err := node.Execute(ctx, box.Handle, product.Command("sh", "-c", "echo begun; sleep 100"), func(sandbox.Event) { announce() }); err != nil {
				t.Error(err)
			}
		})
	}
	begun.Wait()
	t.Cleanup(running.Wait)
	return func() {
		cancel()
		running.Wait()
	}
}
