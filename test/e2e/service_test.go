//go:build linux

package e2e

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/embedded"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/sandboxtest"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
	"github.com/glovebox-sh/glovebox/test/rig/certs"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// court stands in for control.
type court struct {
	mu        sync.Mutex
	condemned []string
	failing   bool
	hearings  [][]string
}

func (c *court) Judge(_ context.Context, ids []string) ([]string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hearings = append(c.hearings, slices.Sorted(slices.Values(ids)))
	if c.failing {
		return ids, errors.New("the database is down")
	}
	return c.condemned, nil
}

// rule sets the answer, and waits until the node has twice reported exactly the survivors.
func (c *court) rule(t *testing.T, failing bool, condemned []string, survivors ...string) {
	t.Helper()
	c.mu.Lock()
	c.failing, c.condemned, c.hearings = failing, condemned, nil
	c.mu.Unlock()
	slices.Sort(survivors)
	if !product.Eventually(func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.hearings = slices.DeleteFunc(c.hearings, func(ids []string) bool { return !slices.Equal(ids, survivors) })
		return len(c.hearings) >= 2
	}) {
		t.Fatalf("the node never reported just %q", survivors)
	}
}

// startService starts a node whose control is a court, over TLS.
func startService(t *testing.T, install *product.Installation, settings string) (*product.Service, *court) {
	t.Helper()
	control, judge := httptest.NewUnstartedServer(nil), new(court)
	t.Cleanup(control.Close)
	authority := certs.NewAuthority(t, install.WorkDir)
	service := install.StartService(t, product.ServiceOptions{
		ControlURL: "https://" + control.Listener.Addr().String(), Settings: settings,
		NodeSettings: "reaper_interval: 100ms\ncontrol_ca_file: " + authority.File,
	})
	control.Config.Handler = nodewire.NewJudgeHandler(func(id string) (sandbox.Judge, nodewire.Credential, bool) {
		return judge, service.Credential, id == service.Remote.ID
	})
	control.TLS = authority.Issue(t).Server(t)
	control.StartTLS()
	return service, judge
}

func forRootAndRootless(t *testing.T, test func(*testing.T, *product.Installation)) {
	t.Run("root", func(t *testing.T) { test(t, product.Install(t)) })
	t.Run("rootless", func(t *testing.T) { test(t, product.InstallRootless(t)) })
}

func TestServiceContract(t *testing.T) {
	t.Parallel()
	service, _ := startService(t, product.Install(t), "egress: {mode: allowlist, destinations: [\""+sandboxtest.ListedHost+":443\"]}")
	sandboxtest.TestEnvironment(t, func(t *testing.T) sandboxtest.EnvironmentFixture {
		t.Parallel()
		return sandboxtest.EnvironmentFixture{Node: service, Spec: func() sandbox.Spec { return service.Spec(t) }}
	})
	sandboxtest.TestWorkspace(t, func(t *testing.T) sandboxtest.WorkspaceFixture {
		box := service.NewSandbox(t)
		return sandboxtest.WorkspaceFixture{Workspace: box.Workspace, WriteAsCommand: func(path string, content []byte) {
			command := product.Command("sh", "-c", `cat > "$1"`, "sh", path)
			command.Stdin = content
			wantExit(t, box.Execute(t, command), 0, "")
		}}
	})
}

func TestServiceAdmitsOnlyControl(t *testing.T) {
	install := product.Install(t)
	service, _ := startService(t, install, "mechanism: fake")
	wrong, err := nodewire.ReadCredential(install.WriteFile(t, "wrong", strings.Repeat("x", 32)))
	must(t, err)
	for _, credential := range []nodewire.Credential{{}, wrong} {
		client, closeIdle := nodewire.DialTLS(service.Remote.URL, service.Authority.Client(), credential)
		if _, err := client.Provision(t.Context(), service.Spec(t)); err == nil || !strings.Contains(err.Error(), "refused control's credential") {
			t.Errorf("got %v", err)
		}
		closeIdle()
	}
	if ids, err := service.Sandboxes(t.Context()); err != nil || len(ids) != 0 {
		t.Errorf("the node has %q (%v)", ids, err)
	}

	// This body never ends, so an answer shows that it was not waited for.
	endless, _ := io.Pipe()
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: service.Authority.Client(), ForceAttemptHTTP2: true}}
	defer client.CloseIdleConnections()
	response, err := client.Post(service.Remote.URL+"/glovebox.node.v1.Node/Provision", "application/cbor", endless)
	must(t, err)
	defer response.Body.Close()
	plain, err := client.Get(strings.Replace(service.Remote.URL, "https", "http", 1))
	must(t, err)
	defer plain.Body.Close()
	if response.StatusCode != http.StatusUnauthorized || plain.StatusCode != http.StatusBadRequest {
		t.Errorf("got %s without a credential, and %s without TLS", response.Status, plain.Status)
	}
}

func checkReaping(t *testing.T, node *product.Client, judge *court) {
	judge.rule(t, false, nil)
	current, stale := node.NewSandbox(t), node.NewSandbox(t)
	currentID, staleID := current.Handle.EnvironmentID, stale.Handle.EnvironmentID
	judge.rule(t, true, nil, currentID, staleID)
	judge.rule(t, false, []string{staleID}, currentID)
	if _, err := node.Execute(t.Context(), stale.Handle, product.Command("true"), nil); !errors.Is(err, sandbox.ErrGone) {
		t.Errorf("the stale sandbox gave %v", err)
	}
	wantExit(t, current.Execute(t, product.Command("true")), 0, "")
}

// beginCommand starts a command that goes on for minutes, and returns how to wait for it.
func beginCommand(t *testing.T, node *product.Client, box *product.Sandbox) (wait func() (sandbox.Result, error)) {
	var result sandbox.Result
	var err error
	var running sync.WaitGroup
	begun, announce := context.WithCancel(t.Context())
	running.Go(func() {
		defer announce()
		result, err = node.Execute(t.Context(), box.Handle, product.Command("sh", "-c", "echo begun; sleep 100"), func(sandbox.Event) { announce() })
	})
	<-begun.Done()
	return func() (sandbox.Result, error) { running.Wait(); return result, err }
}

func wantDrained(t *testing.T, wait func() (sandbox.Result, error)) {
	t.Helper()
	result, err := wait()
	must(t, err)
	wantKill(t, result, sandbox.KilledShutdown, "begun\n")
}

func TestServiceReapsAndDrains(t *testing.T) {
	forRootAndRootless(t, func(t *testing.T, install *product.Installation) {
		service, judge := startService(t, install, "")
		checkReaping(t, service.Client, judge)
		spec, wait := service.Spec(t), beginCommand(t, service.Client, service.NewSandbox(t))
		must(t, service.Stop())
		wantDrained(t, wait)
		if _, err := service.Provision(t.Context(), spec); !errors.Is(err, sandbox.ErrUnavailable) || errors.Is(err, sandbox.ErrNoAnswer) {
			t.Errorf("a stopped node gave %v", err)
		}
	})
}

func TestServiceOfFakesReaps(t *testing.T) {
	service, judge := startService(t, product.Install(t), "mechanism: fake")
	checkReaping(t, service.Client, judge)
}

func TestSupervisedChild(t *testing.T) {
	install, judge := product.Install(t), new(court)
	settings := config.Default().ForNode(install.DataDir)
	settings.NodeID, settings.ReaperInterval = "child", sandbox.Duration(100*time.Millisecond)
	start := func() *embedded.Node {
		child, err := embedded.StartSupervised(t.Context(), install.Programs, settings, judge, t.Output())
		must(t, err)
		t.Cleanup(func() { _ = child.Close() }) // The test checks the first Close.
		return child
	}
	killed := start()
	must(t, syscall.Kill(killed.Pid(), syscall.SIGKILL))
	<-killed.Done()
	if err := killed.Close(); err == nil || !strings.Contains(err.Error(), "killed") {
		t.Errorf("got %v", err)
	}

	child := start()
	client := &product.Client{Node: child, Digest: sandbox.HostImage}
	checkReaping(t, client, judge)
	wait := beginCommand(t, client, client.NewSandbox(t))
	child.Drain()
	must(t, child.Close())
	wantDrained(t, wait)
}

func TestServiceRestartsAfterAKill(t *testing.T) {
	forRootAndRootless(t, func(t *testing.T, install *product.Installation) {
		service, judge := startService(t, install, "")
		box := service.NewSandbox(t)
		wait := beginCommand(t, service.Client, box)
		service.Kill()
		if _, err := wait(); !errors.Is(err, sandbox.ErrNoAnswer) {
			t.Errorf("the command ended with %v", err)
		}
		if !product.Eventually(func() bool {
			return install.Processes("glovebox-runsc") == nil && install.Processes("glovebox-node") == nil
		}) {
			t.Errorf("the kill left %q", install.Leftovers())
		}
		if len(install.Leftovers()) == 0 {
			t.Error("the rig sees nothing for the restart to reclaim")
		}

		service.Restart(t)
		judge.rule(t, false, nil)
		if _, err := box.Stat(t.Context(), "."); !errors.Is(err, sandbox.ErrGone) {
			t.Errorf("the old sandbox gave %v", err)
		}
		wantExit(t, service.NewSandbox(t).Shell(t, "echo back"), 0, "back\n")
	})
}

func TestANodeWithAnIDKeepsItsVolumes(t *testing.T) {
	install := product.Install(t)
	persistent := func(spec *sandbox.Spec) { spec.VolumeID = "kept" }
	service, _ := startService(t, install, "")
	child := install.StartNode(t, sandbox.HostImage)
	for _, node := range []*product.Client{service.Client, child.Client} {
		node.NewSandbox(t, persistent).Put(t, "file", "content")
	}
	service.Kill()
	service.Restart(t)
	must(t, child.Stop())
	for _, node := range []*product.Client{service.Client, install.StartNode(t, sandbox.HostImage).Client} {
		wantExit(t, node.NewSandbox(t, persistent).Shell(t, "cat file"), 0, "content")
	}
	if volumes := install.Volumes(); len(volumes) != 2 {
		t.Errorf("the volumes are %q", volumes)
	}
}

func TestServiceRefusesToStart(t *testing.T) {
	install := product.Install(t)
	service, _ := startService(t, install, "mechanism: fake")
	text, err := os.ReadFile(service.ConfigFile)
	must(t, err)
	top := filepath.Dir(service.ConfigFile)
	must(t, os.Symlink("/usr/bin/env", filepath.Join(top, "shown")))
	want := func(inStderr string, args ...string) {
		t.Helper()
		got := product.Finish(t, install.NodeCommand(args...))
		wantOutcome(t, got, 1, "", inStderr)
		if strings.Count(got.Stderr, "\n") != 1 {
			t.Errorf("%q is not one line", got.Stderr)
		}
	}
	want("give --config FILE")
	want("see --help", "--listen", "x")
	want("is already running", "--config", service.ConfigFile)
	for message, change := range map[string][2]string{
		":3: node.id is \"-":            {"id: ", "id: -"},
		"node.control_url is not set":   {"control_url", "#"},
		":6: the host image shows":      {"credential_file: credential", "credential_file: shown"},
		":5: the host image shows":      {"key_file: ", "key_file: shown} #"},
		":6: can't read the node's cre": {"credential_file: credential", "credential_file: missing"},
		"address already in use":        {"127.0.0.1:0", strings.TrimPrefix(service.Remote.URL, "https://")},
		`auth_mode is "token"`:          {"mechanism: fake", "mechanism: fake\nauth_mode: token"},
	} {
		changed := filepath.Join(top, "changed.yaml")
		must(t, os.WriteFile(changed, []byte(strings.Replace(string(text), change[0], change[1], 1)), 0o600))
		want(message, "--config", changed, "--data-dir", install.DataDir)
	}
	if help := product.Finish(t, install.NodeCommand("--help")); help.ExitCode != 0 || !strings.Contains(help.Stdout, "--data-dir DIR") {
		t.Errorf("got %+v", help)
	}
}
