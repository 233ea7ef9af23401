//go:build linux

package mechanisms

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/mechanism"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
)

func TestTheDemosJobChangesTheSameFiles(t *testing.T) {
	install, demo := product.Install(t), filepath.Join(product.Root(t), "examples", "demo")
	settings := install.WriteFile(t, "settings.yaml", mechanism.Needs(t, install))
	results := map[sandbox.Mechanism]product.Document{}
	for _, m := range []sandbox.Mechanism{sandbox.GVisor, mechanism.Chosen()} {
		outcome := install.Glovebox(t, "run", "--config", settings, "--mechanism", string(m), "--json",
			"--in", demo+"/sales.csv", "--in", demo+"/report.py", "--", "python3", "report.py")
		results[m] = product.Document(outcome.Stdout)
		results[m].Has(t, "exit_code", "0", "files_changed.0.path", "report.md")
		// The rigs' microVMs are emulated.
		if cautioned := strings.Contains(outcome.Stderr, "is for development"); cautioned != (m != sandbox.GVisor) {
			t.Errorf("with %s, it says %q", m, outcome.Stderr)
		}
	}
	reference := results[sandbox.GVisor]
	results[mechanism.Chosen()].Has(t, "files_changed", reference.Get("files_changed"), "stdout", reference.Get("stdout"))
}

func TestDoctorBootsEachMechanism(t *testing.T) {
	install := product.Install(t)
	settings := install.WriteFile(t, "settings.yaml", fmt.Sprintf("mechanisms: [%s]\n", mechanism.Chosen())+mechanism.Needs(t, install))
	outcome := install.Glovebox(t, "doctor", "--config", settings)
	want := 2
	if mechanism.Chosen() == sandbox.GVisor {
		want = 1
	}
	if outcome.ExitCode != 0 || strings.Count(outcome.Stdout, "booted and answered") != want || strings.Count(outcome.Stdout, "warning") != want-1 {
		t.Errorf("%+v", outcome)
	}
}

func TestFilesAreFreshBothWays(t *testing.T) {
	box := mechanism.StartNode(t, product.Install(t), sandbox.HostImage).NewSandbox(t)
	// Each version has the size of the last, and comes as soon as it can.
	for round := range 5 {
		fromHost, fromGuest := fmt.Sprint("host ", round), fmt.Sprint("gest ", round)
		box.Put(t, "d/f", fromHost)
		if got := box.Output(t, "sh", "-c", `cat d/f; ls d; printf %s "$1" > d/f; touch d/g`, "sh", fromGuest); got != fromHost+"f\n" {
			t.Fatalf("the guest sees %q after the host wrote %q", got, fromHost)
		}
		if got := box.Get(t, "d/f"); got != fromGuest {
			t.Fatalf("the host sees %q after the guest wrote %q", got, fromGuest)
		}
		if err := box.Remove(t.Context(), "d/g"); err != nil {
			t.Fatal(err)
		}
	}
	box.Output(t, "python3", "-c", "import mmap; f = open('d/f', 'r+b'); mmap.mmap(f.fileno(), 0)[:4] = b'mmap'")
	if got := box.Get(t, "d/f"); got != "mmap 4" {
		t.Errorf("the host sees %q after the guest wrote through a mapping", got)
	}
	if err := box.Remove(t.Context(), "d"); err != nil {
		t.Fatal(err)
	}
	box.Put(t, "d", "a file now")
	if got := box.Output(t, "cat", "d"); got != "a file now" {
		t.Errorf("the guest sees %q in place of a directory", got)
	}
}

// One node has gVisor as its default, and the mechanism under test beside it.
func TestAClassPicksItsMechanism(t *testing.T) {
	mechanism.Prefetch(t)
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		decoy := network.Decoy(t, "203.0.113.10:80")
		network.DNS.Set(t, "api.example.test", "203.0.113.10")
		install := product.Install(t)
		server := install.Serve(t, fmt.Sprintf(`mechanisms: [%s]
limits: {memory_bytes: 256MiB, workspace_bytes: 64MiB}
egress: {mode: allowlist, destinations: ["api.example.test:80"]}
network: {access: allow}
`, mechanism.Chosen())+mechanism.Needs(t, install))
		server.Expect(t, http.StatusOK, "POST /v1/apply", fmt.Sprintf(
			"{kind: Class, name: picked, mechanism: %s, workspace: dedicated}\n---\n{kind: Configuration, name: picked, class: picked, policy: default}", mechanism.Chosen()))
		kernels := map[string]string{}
		for _, configuration := range []string{"default", "picked"} {
			chat := "/v1/conversations/" + configuration
			result := server.Expect(t, http.StatusOK, "POST "+chat+"/commands", map[string]any{"configuration_id": configuration, "network": true, "bridge": struct{}{}, "python": `
import glovebox, sys, urllib.request
glovebox.write_text("page", urllib.request.urlopen("http://api.example.test/").read().decode())
print(open("page").read())
print(open("/proc/version").read(), file=sys.stderr)`})
			if kernels[configuration] = result.Get("stderr"); result.Get("exit_code") != "0" || !strings.Contains(result.Get("stdout"), decoy.Canary) {
				t.Errorf("with the configuration %s: %s", configuration, result)
			}
		}
		if same := kernels["default"] == kernels["picked"]; same != (mechanism.Chosen() == sandbox.GVisor) {
			t.Errorf("the kernels are %q", kernels)
		}

		server.Start(t)
		if result := server.Shell(t, "/v1/conversations/picked", "cat page"); !strings.Contains(result.Get("stdout"), decoy.Canary) {
			t.Errorf("after a restart, the persistent workspace gives %s", result)
		}
		server.Expect(t, http.StatusUnprocessableEntity, "POST /v1/classes", `{"name": "other", "mechanism": "kubernetes"}`)
	})
}

// The next run is what reclaims a killed node's records, and the rigs then look for leftovers.
func TestAKilledNodeTakesItsSandboxAlong(t *testing.T) {
	install := product.Install(t)
	settings := install.WriteFile(t, "settings.yaml", mechanism.Settings(t, install))
	run := product.Begin(t, install.Command("run", "--config", settings))
	if len(install.SandboxProcesses()) == 0 {
		t.Fatal("the check sees no process of a live sandbox")
	}
	if err := syscall.Kill(install.Processes("glovebox-node")[0], syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	if outcome := run.Finish(); outcome.ExitCode != 125 {
		t.Errorf("%+v", outcome)
	}
	if !product.Eventually(func() bool { return len(install.SandboxProcesses()) == 0 }) {
		t.Errorf("the processes %v live on", install.SandboxProcesses())
	}
	if outcome := install.Glovebox(t, "run", "--config", settings, "--", "true"); outcome.ExitCode != 0 {
		t.Errorf("%+v", outcome)
	}
}

func TestADeletedFileFreesItsQuota(t *testing.T) {
	box := mechanism.StartNode(t, product.Install(t), sandbox.HostImage).NewSandbox(t, func(s *sandbox.Spec) { s.Limits.WorkspaceBytes = 8 << 20 })
	box.Output(t, "sh", "-c", "head -c 6M /dev/zero > a")
	if err := box.Remove(t.Context(), "a"); err != nil {
		t.Fatal(err)
	}
	box.Put(t, "b", strings.Repeat("x", 6<<20))
	box.Output(t, "sh", "-ec", "rm b; head -c 6M /dev/zero > c")
}

// A kernel that weighed the request would refuse it, and the caller would see only an exit code.
func TestAskingForFarTooMuchMemoryIsAKill(t *testing.T) {
	box := mechanism.StartNode(t, product.Install(t), sandbox.HostImage).NewSandbox(t, func(s *sandbox.Spec) {
		s.Limits.MemoryBytes, s.Limits.TemporaryBytes = 64<<20, 1<<20
	})
	if result := box.Execute(t, product.Command("python3", "-c", `b = b"x" * (600 << 20)`)); result.KilledBy != sandbox.KilledMemory {
		t.Error(product.Describe(result))
	}
	box.Output(t, "true")
}

func TestWithoutRoot(t *testing.T) {
	install := product.InstallRootless(t)
	settings := install.WriteFile(t, "settings.yaml", mechanism.Settings(t, install))
	outcome := install.Glovebox(t, "run", "--config", settings, "--in", install.WriteFile(t, "in", "a\n"), "--disk", "8MiB", "--", "sh", "-c", `
		getent passwd $(id -u) | cut -d: -f6; grep -c '^Cap.*0000000000000000' /proc/self/status
		echo b >> in; cat in
		for attempt in 'cat /proc/1/environ' 'touch /x' 'touch /dev/x' 'unshare -U true' 'test -w /proc/sys/kernel/core_pattern'; do
			if sh -c "$attempt" 2> /dev/null; then echo "$attempt"; fi
		done
		head -c 20M /dev/zero > f; sleep 9`)
	if outcome.ExitCode != 137 || outcome.Stdout != "/workspace\n5\na\nb\n" || !strings.Contains(outcome.Stderr, "--disk") {
		t.Errorf("%+v", outcome)
	}
}
