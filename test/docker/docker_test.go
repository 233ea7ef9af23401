//go:build integration && linux

package docker

import (
	_ "embed"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/docker"
	"github.com/glovebox-sh/glovebox/test/rig/mechanism"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/vm"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startNode(t *testing.T) (*product.Installation, *docker.Daemon, *product.Node) {
	t.Helper()
	install := product.Install(t)
	daemon := docker.Start(t, install)
	return install, daemon, install.StartNode(t, sandbox.HostImage, mechanism.From(t, install, "mechanism: docker\n"+daemon.Settings()))
}

func TestADeadDaemonMeansAGoneSandbox(t *testing.T) {
	install, daemon, node := startNode(t)
	if err := node.NewSandbox(t).Interrupt(t, func() { daemon.Kill(t) }); !errors.Is(err, sandbox.ErrGone) {
		t.Errorf("got %v", err)
	}
	install.AssertNoSandboxLeft(t)
	if _, err := node.Provision(t.Context(), node.Spec(t)); !errors.Is(err, sandbox.ErrUnavailable) || !strings.Contains(err.Error(), "check that it is running") {
		t.Errorf("without a daemon, a provision gave %v", err)
	}
	daemon.Run(t)
	if !product.Eventually(func() bool { return len(daemon.Records(t)) == 0 }) {
		t.Errorf("the daemon still has %q", daemon.Records(t))
	}
	node.NewSandbox(t).Output(t, "true")
}

func TestTheContainerIsConfined(t *testing.T) {
	_, _, node := startNode(t)
	box := node.NewSandbox(t)
	got := box.Output(t, "sh", "-c", `
		for process in 1 self; do grep -E '^(Uid|NoNewPrivs|CapBnd)' /proc/$process/status | xargs; done
		for attempt in 'cat /proc/1/environ' 'ls /proc/1/fd' 'touch /x' 'touch /etc/x' 'touch /usr/x' 'touch /dev/x' 'touch /dev/mqueue/x' 'unshare -U true' \
			'python3 -c "import socket; socket.socket(socket.AF_UNIX).connect(\"/dev/glovebox-tether\")"'; do
			if sh -c "$attempt" 2> /dev/null; then echo "$attempt"; fi
		done
		awk '$4 ~ /^rw/ && $2 !~ "^/(dev|proc|sys)" { print $2 }' /proc/mounts | sort | xargs
		touch /tmp/same-boot; for signal in $(seq 64); do kill -$signal 1; done; sleep 0.2; hostname`)
	if want := strings.Repeat("Uid: 1000 1000 1000 1000 CapBnd: 0000000000000000 NoNewPrivs: 1\n", 2) + "/tmp /workspace\nsandbox\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	box.Output(t, "test", "-e", "/tmp/same-boot")
}

func TestOneNodeLeavesAnothersContainersAlone(t *testing.T) {
	install, daemon, node := startNode(t)
	box := node.NewSandbox(t)
	// Its name needs quoting in a label.
	elsewhere := filepath.Join(install.WorkDir, `a "b" $c \d,e:f`)
	for _, dataDir := range []string{install.DataDir, elsewhere} {
		outcome := install.Glovebox(t, "run", "--data-dir", dataDir, "--config", install.WriteFile(t, "settings.yaml", daemon.Settings()), "--mechanism", "docker", "--", "true")
		if records := daemon.Records(t); outcome.ExitCode != 0 || len(records) != 2 {
			t.Errorf("after %+v, the daemon has %q", outcome, records)
		}
	}
	box.Output(t, "true")
}

func TestAMissingDaemonIsNamed(t *testing.T) {
	install := product.InstallRootless(t)
	for name, want := range map[string]string{"missing": "install and start Docker Engine", "private": "join the group docker", "other": "doesn't answer as Docker"} {
		socket := filepath.Join(install.WorkDir, name)
		if name != "missing" {
			listener, err := net.Listen("unix", socket)
			must(t, err)
			server := httptest.NewUnstartedServer(http.NotFoundHandler())
			server.Listener.Close()
			server.Listener = listener
			server.Start()
			t.Cleanup(server.Close)
			must(t, os.Chmod(socket, map[string]os.FileMode{"private": 0o600, "other": 0o666}[name]))
		}
		settings := install.WriteFile(t, "settings.yaml", fmt.Sprintf("{mechanism: docker, docker: {socket: %q}}", socket))
		if outcome := install.Glovebox(t, "run", "--config", settings, "--", "echo", "ran"); outcome.ExitCode != 125 || outcome.Stdout != "" || !strings.Contains(outcome.Stderr, want) {
			t.Errorf("got %+v, want %q", outcome, want)
		}
	}
}

//go:embed testdata/cgroup2.sh
var cgroup2Script string

// The guest reads other files under cgroup v2, which is what most hosts have.
func TestCgroupV2(t *testing.T) {
	programs := product.Install(t).Programs
	must(t, exec.Command("cp", "-a", docker.Programs(t), filepath.Join(programs, "docker")).Run())
	script := "set -- " + strings.Join(docker.Argv("/opt/glovebox/bin/docker", "/var/run/docker.sock"), " ") + "\n" + cgroup2Script
	const want = "allocator: MEMORY start\nforks: PIDS start\nquota: None 50000 100000\n"
	if got, err := vm.Run(t, vm.Options{Programs: programs}, script); got != want || err != nil {
		t.Errorf("the script ended with %v, and printed:\n%s", err, got)
	}
}
