//go:build integration && linux

package microvm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/mechanism"
	"github.com/glovebox-sh/glovebox/test/rig/microvm"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/registry"
	"github.com/glovebox-sh/glovebox/test/rig/testimage"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startNode(t *testing.T) (*product.Installation, *product.Node) {
	t.Helper()
	install := product.Install(t)
	return install, install.StartNode(t, sandbox.HostImage, mechanism.From(t, install, "mechanism: microvm\n"+microvm.Settings(t, install)))
}

// hostProcesses returns the ids of the one sandbox's QEMU and virtiofsds.
func hostProcesses(t *testing.T, install *product.Installation) (qemu int, virtiofsds []int) {
	t.Helper()
	for _, pid := range install.SandboxProcesses() {
		if strings.Contains(procFile(t, pid, "comm"), "qemu") {
			qemu = pid
		} else {
			virtiofsds = append(virtiofsds, pid)
		}
	}
	if qemu == 0 || len(virtiofsds) != 2 {
		t.Fatalf("the sandbox's cgroup holds QEMU %d and %v", qemu, virtiofsds)
	}
	return qemu, virtiofsds
}

func procFile(t *testing.T, pid int, name string) string {
	t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	must(t, err)
	return string(text)
}

func TestADeadProcessMeansAGoneSandbox(t *testing.T) {
	install, node := startNode(t)
	for _, victim := range []string{"QEMU", "virtiofsd"} {
		box := node.NewSandbox(t)
		pid, virtiofsds := hostProcesses(t, install)
		if victim != "QEMU" {
			pid = virtiofsds[0]
		}
		if err := box.Interrupt(t, func() { must(t, syscall.Kill(pid, syscall.SIGKILL)) }); !errors.Is(err, sandbox.ErrGone) {
			t.Errorf("killing %s gave %v", victim, err)
		}
		install.AssertNoSandboxLeft(t)
	}
}

func TestTheHostsProcessesAreConfined(t *testing.T) {
	install, node := startNode(t)
	box := node.NewSandbox(t)
	box.Put(t, "canary", "")
	if devices := box.Output(t, "sh", "-c", "cat /sys/bus/virtio/devices/*/device | sort | xargs"); devices != "0x0003 0x001a 0x001a\n" {
		t.Errorf("besides a console and two file systems, the guest has the devices %q", devices)
	}
	qemu, virtiofsds := hostProcesses(t, install)
	var seeWorkspace []int
	for _, pid := range append(virtiofsds, qemu) {
		status := procFile(t, pid, "status")
		for _, want := range []string{`Uid:(\t19\d{8}){4}`, `Gid:(\t19\d{8}){4}`, `Groups:\s*`, `NoNewPrivs:\t1`, `Seccomp:\t2`} {
			if !regexp.MustCompile(`(?m)^` + want + `$`).MatchString(status) {
				t.Errorf("a process lacks %s:\n%s", want, status)
			}
		}
		for _, kind := range []string{"user", "mnt", "net", "pid", "ipc"} {
			theirs, theirErr := os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", pid, kind))
			nodes, nodeErr := os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", node.Pid(), kind))
			if must(t, errors.Join(theirErr, nodeErr)); theirs == nodes {
				t.Errorf("a process shares the node's %s namespace", kind)
			}
		}
		if _, err := os.Stat(fmt.Sprintf("/proc/%d/root/canary", pid)); err == nil {
			seeWorkspace = append(seeWorkspace, pid)
		} else if err := os.WriteFile(fmt.Sprintf("/proc/%d/root/new", pid), nil, 0o600); !errors.Is(err, syscall.EROFS) {
			t.Errorf("writing in a process's root gave %v", err)
		}
	}
	if len(seeWorkspace) != 1 || seeWorkspace[0] == qemu {
		t.Errorf("the workspace is seen by %v, where QEMU is %d", seeWorkspace, qemu)
	}
	entries, err := fs.Glob(os.DirFS(fmt.Sprintf("/proc/%d/root", qemu)), "*")
	if must(t, err); !slices.Equal(entries, []string{"boot", "etc", "lib", "lib64", "proc", "usr"}) {
		t.Errorf("QEMU's root holds %q", entries)
	}
	if status := procFile(t, qemu, "status"); !strings.Contains(status, "CapPrm:\t0000000000000000") {
		t.Errorf("QEMU has capabilities:\n%s", status)
	}
}

// virtiofsd needs a descriptor for each file that the guest's kernel remembers.
func TestAWorkspaceMayHoldMoreFilesThanTheHostCanOpen(t *testing.T) {
	install := product.Install(t)
	cmd := install.Command("run", "--config", install.WriteFile(t, "settings.yaml", microvm.Settings(t, install)), "--mechanism", "microvm",
		"--", "sh", "-ec", "seq 3000 | xargs touch; ls -l | wc -l; rm *")
	cmd.Path, cmd.Args = "/usr/bin/prlimit", append([]string{"prlimit", "--nofile=2000"}, cmd.Args...)
	if outcome := product.Finish(t, cmd); outcome.ExitCode != 0 || outcome.Stdout != "3001\n" {
		t.Errorf("%+.2000v", outcome)
	}
}

func TestTheKernelRunsNoHelperOfTheImages(t *testing.T) {
	install := product.Install(t)
	pushed := registry.Start(t).Push(t, "hostile:1", registry.Image(t, []string{"PATH=/usr/bin"},
		registry.TarballLayer(t, testimage.Tarball(t)),
		registry.Layer(t, map[string]string{"usr/sbin/modprobe": "#!/bin/sh\necho ran as $(id -u) >> /tmp/helper\n"})))
	if pulled := install.Glovebox(t, "image", "pull", pushed.Ref); pulled.ExitCode != 0 {
		t.Fatalf("%+v", pulled)
	}
	// Linux asks modprobe for a family of sockets that it lacks.
	outcome := install.Glovebox(t, "run", "--config", install.WriteFile(t, "settings.yaml", microvm.Settings(t, install)), "--mechanism", "microvm", "--image", pushed.Ref,
		"--", "sh", "-c", `python3 -c 'import socket; socket.socket(socket.AF_VSOCK)' 2> /dev/null; /sbin/modprobe; cat /tmp/helper`)
	if outcome.Stdout != "ran as 1000\n" {
		t.Errorf("%+v", outcome)
	}
}

// hiding makes a command run where a path of the host's is an empty file.
func hiding(cmd *exec.Cmd, paths ...string) *exec.Cmd {
	const script = `while [ "$1" != -- ]; do if [ -e "$1" ]; then mount --bind /dev/null "$1"; fi; shift; done; shift; exec "$@"`
	cmd.Path, cmd.Args = "/usr/bin/unshare", slices.Concat([]string{"unshare", "--mount", "/bin/sh", "-ec", script, "sh"}, paths, []string{"--"}, cmd.Args)
	return cmd
}

func TestWhatIsMissingIsNamed(t *testing.T) {
	install := product.Install(t)
	run := func() *exec.Cmd { return install.Command("run", "--mechanism", "microvm", "--", "echo", "ran") }
	prepare := func(deb string) *exec.Cmd { return install.Command("microvm", "prepare", deb) }
	whole, err := os.ReadFile(microvm.Package(t))
	must(t, err)
	other := filepath.Dir(filepath.Dir(install.WriteFile(t, "other/DEBIAN/control", "Package: other\nVersion: 1\nArchitecture: all\n")))
	must(t, exec.Command("dpkg-deb", "--build", other).Run())
	for want, cmd := range map[string]*exec.Cmd{
		"install the package qemu-system-x86":  hiding(run(), "/usr/bin/qemu-system-x86_64", "/usr/local/bin/qemu-system-x86_64"),
		"install the package virtiofsd":        hiding(run(), "/usr/libexec/virtiofsd", "/usr/lib/virtiofsd", "/usr/lib/qemu/virtiofsd"),
		"run `glovebox microvm prepare`":       run(),
		"install the package dpkg":             hiding(prepare(microvm.Package(t)), "/usr/bin/dpkg-deb"),
		"glovebox microvm prepare FILE.deb":    hiding(install.Command("microvm", "prepare"), "/usr/bin/apt-cache"),
		`can't read the package "nothing.deb"`: prepare("nothing.deb"),
		`text.deb" is not a whole Debian`:      prepare(install.WriteFile(t, "text.deb", "words")),
		`half.deb" is not a whole Debian`:      prepare(install.WriteFile(t, "half.deb", string(whole[:len(whole)/2]))),
		"holds no kernel":                      prepare(other + ".deb"),
	} {
		if outcome := product.Finish(t, cmd); outcome.ExitCode != 125 || outcome.Stdout != "" || !strings.Contains(outcome.Stderr, want) {
			t.Errorf("got %+v, want %q", outcome, want)
		}
	}
}

// Build machines differ in whether they have the device, and whether it works.
func TestWithoutEmulationItIsKVMOrAnError(t *testing.T) {
	install := product.Install(t)
	microvm.Settings(t, install)
	outcome := install.Glovebox(t, "run", "--mechanism", "microvm", "--", "cat", "/sys/devices/system/clocksource/clocksource0/available_clocksource")
	ranOnKVM := outcome.ExitCode == 0 && strings.Contains(outcome.Stdout, "kvm-clock")
	refused := outcome.ExitCode == 125 && strings.Contains(outcome.Stderr, "set microvm.emulation to true")
	if !ranOnKVM && !refused {
		t.Errorf("%+v", outcome)
	}
}
