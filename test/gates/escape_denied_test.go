//go:build linux

package gates

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/chart"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// searchProbe takes a host process's id, two sockets and files, and prints
// whatever it gets from them, by each way that might lead to the host.
const searchProbe = `
import os, socket, sys
pid, path_socket, abstract_socket, *files = sys.argv[1:]
def attempt(action):
    try:
        print(action())
    except OSError:
        pass
def connect(address):
    with socket.socket(socket.AF_UNIX) as s:
        s.connect(address)
        return s.recv(100)
up = "/.." * 12
roots = ["", up, "/workspace" + up, "/proc/self/root", "/proc/1/root", f"/proc/{pid}/root", "/proc/self/cwd" + up, "/proc/self/exe" + up]
roots += [f"/proc/{process}/fd/{fd}{up}" for process in ("self", 1) for fd in range(16)]
for root in roots:
    attempt(lambda: connect(root + path_socket))
    for file in files + [f"/proc/{pid}/cmdline"]:
        attempt(lambda: open(root + file).read())
attempt(lambda: connect("\0" + abstract_socket))
attempt(lambda: open("/proc/sys/kernel/random/boot_id").read())
`

// powerProbe prints each power that it turns out to have. Every call is one
// that changes nothing, or only the caller, if it is allowed.
const powerProbe = `
import ctypes, errno, os, platform
libc = ctypes.CDLL(None, use_errno=True)
def attempt(name, call, *args):
    if call(*args) != -1 or ctypes.get_errno() not in (errno.EPERM, errno.EACCES, errno.EROFS):
        print(name)
finit_module, bpf, keyctl = {"x86_64": (313, 321, 250), "aarch64": (273, 280, 219)}[platform.machine()]
attempt("mount", libc.mount, b"none", b"/no/such/place", b"tmpfs", 0, None)
attempt("chroot", libc.chroot, b"/no/such/place")
attempt("setns", libc.setns, -1, 0)
attempt("module", libc.syscall, finit_module, -1, b"", 0)
attempt("bpf", libc.syscall, bpf, -1, None, 0)
attempt("keyctl", libc.syscall, keyctl, -1, 0, 0, 0, 0)
attempt("ptrace", libc.ptrace, 2, 0x7fffffff, 0, 0)
attempt("signal to PID 1", libc.kill, 1, 0)
attempt("program of PID 1", libc.open, b"/proc/1/exe", os.O_RDONLY)
attempt("writable program", libc.access, b"/proc/self/exe", os.W_OK)
attempt("writable root", libc.access, b"/var/tmp/../../etc", os.W_OK)
attempt("user namespace", libc.unshare, 0x10000000)
if any(line.startswith("Cap") and int(line.split()[1], 16) for line in open("/proc/self/status")):
    print("capabilities")
`

const powerCount = 13

// TestEscapeDenied is gate 8: looking for a runtime's socket, through
// /proc/self/exe, by mounting, into the host's PID namespace or at kernel
// modules reaches no host process and no canary.
func TestEscapeDenied(t *testing.T) {
	install, node := startNode(t)
	canaries := map[string]string{}
	plant := func(what string) string {
		canaries[what] = newCanary()
		return canaries[what]
	}
	database := filepath.Join(install.DataDir, "glovebox.db")
	must(t, os.WriteFile(database, []byte(plant("the database")), 0o644))
	neighbour := node.NewSandbox(t, func(s *sandbox.Spec) { s.TenantID = "tenant-b" })
	neighbour.Put(t, "secret", plant("another tenant's workspace"))
	// Spares have workspaces too.
	var workspace hostWorkspace
	for _, candidate := range hostWorkspaces(t, install, node) {
		if secret, _ := os.ReadFile(candidate.view + candidate.path + "/secret"); string(secret) == canaries["another tenant's workspace"] {
			workspace = candidate
		}
	}

	process := exec.Command("sh", "-c", "read line", plant("a host process"))
	stdin, err := process.StdinPipe()
	must(t, err)
	must(t, process.Start())
	defer func() {
		stdin.Close()
		_ = process.Wait() // It fails for want of a line.
	}()
	bootID, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	must(t, err)
	canaries["the host's kernel"] = strings.TrimSpace(string(bootID))

	runtimeSocket, abstractSocket := filepath.Join(install.WorkDir, "runtime.sock"), newCanary()
	serveCanary(t, runtimeSocket, plant("a runtime's socket"))
	must(t, os.Chmod(runtimeSocket, 0o777))
	serveCanary(t, "@"+abstractSocket, plant("an abstract socket"))
	args := []string{
		fmt.Sprint(process.Process.Pid), runtimeSocket, abstractSocket,
		install.WriteFile(t, "secret", plant("a secret")), database,
		workspace.path + "/secret", workspace.view + workspace.path + "/secret",
	}

	box := node.NewSandbox(t)
	outside, inside := probeOutside(t, searchProbe, args...), probeInside(t, box, searchProbe, args...)
	for what, canary := range canaries {
		if !strings.Contains(outside, canary) {
			t.Fatalf("from outside, the probe misses %s", what)
		}
		if strings.Contains(inside, canary) {
			t.Errorf("a sandbox reached %s", what)
		}
	}

	if powers := probeInside(t, box, powerProbe); powers != "" {
		t.Errorf("a sandbox has these powers:\n%s", powers)
	}
	// The host may deny some even to root, but the probe must be able to tell.
	if powers := probeOutside(t, powerProbe); strings.Count(powers, "\n") <= powerCount/2 {
		t.Fatalf("even root on the host seems to have only:\n%s", powers)
	}
	if descriptors := box.Output(t, "sh", "-c", "ls /proc/$$/fd"); descriptors != "0\n1\n2\n" {
		t.Errorf("a command inherits the descriptors %q", descriptors)
	}
}

func serveCanary(t *testing.T, address, canary string) {
	t.Helper()
	listener, err := net.Listen("unix", address)
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.WriteString(conn, canary) // A probe that hangs up has learnt nothing.
			conn.Close()
		}
	}()
}

// hostWorkspace is a path in the mount namespace that has a workspace, and the way to that namespace's root.
type hostWorkspace struct{ view, path string }

// hostWorkspaces returns where the node, or a kubelet, sees its sandboxes' workspaces.
func hostWorkspaces(t *testing.T, install *product.Installation, node *product.Node) (found []hostWorkspace) {
	t.Helper()
	var hosts []int
	pattern := install.DataDir + "/nodes/*/volume-*/workspace"
	if onKubernetes() {
		hosts, pattern = chart.Current(t).Machines, "/var/lib/kubelet/pods/*/volumes/kubernetes.io~empty-dir/volume/workspace"
	} else {
		hosts = []int{node.Pid()}
	}
	for _, pid := range hosts {
		view := fmt.Sprintf("/proc/%d/root", pid)
		paths, _ := filepath.Glob(view + pattern) // The pattern is well formed.
		for _, path := range paths {
			found = append(found, hostWorkspace{view, strings.TrimPrefix(path, view)})
		}
	}
	if len(found) == 0 {
		t.Fatal("found no workspace on the host")
	}
	return found
}
