//go:build linux

package gates

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/cgroups"

	"github.com/glovebox-sh/glovebox/test/rig/cluster"
	"github.com/glovebox-sh/glovebox/test/rig/postgres"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/relay"
)

// workerProgram takes a server and a run. It holds the run's lease and runs a long
// command, and prints the sandbox's id once that has begun. With the key, its
// death doesn't cancel the command. As by default, the lease lasts half of the
// reaper's interval.
const workerProgram = `
import json, sys, threading, time, urllib.request
server, run = sys.argv[1:]
def call(method, path, body, headers={}):
    headers = {"Content-Type": "application/json", **headers}
    return urllib.request.urlopen(urllib.request.Request(server + path, json.dumps(body).encode(), headers, method=method))
lease = f"/v1/runs/{run}/lease"
epoch = json.load(call("POST", lease, {"ttl_seconds": 2}))["lease_epoch"]
def renew():
    while True:
        try:
            call("PUT", lease, {"lease_epoch": epoch}).close()
        except OSError:
            pass
        time.sleep(0.2)
threading.Thread(target=renew, daemon=True).start()
box = json.load(call("POST", "/v1/sandboxes", {"run_id": run, "lease_epoch": epoch}))["id"]
headers = {"Accept": "text/event-stream", "Idempotency-Key": run}
for line in call("POST", f"/v1/sandboxes/{box}/commands", {"shell": "echo begun; sleep 200"}, headers):
    if line == b"event: stdout\n":
        print(box, flush=True)
time.sleep(200)
`

// TestNoOrphans is gate 10: after a worker is killed, or fenced, mid-command, its
// sandboxes are gone within two reaper intervals, and none lives with an older
// epoch than its run's.
func TestNoOrphans(t *testing.T) {
	if onKubernetes() {
		noOrphanedPods(t)
		return
	}
	s := startReapedService(t, "reaper_interval: 4s")
	bystander := s.startWorker(t)

	loseWorkers := func(t *testing.T, before func()) (killed, fenced worker) {
		killed, fenced = s.startWorker(t), s.startWorker(t)
		before()
		must(t, killed.process.Kill())
		s.claim(t, fenced.run)
		s.wantReaped(t, killed.suspect, fenced.suspect)
		s.control.Expect(t, http.StatusOK, "GET /v1/sandboxes/"+killed.id, nil).Has(t, "end_reason", "lease_lapsed")
		s.control.Expect(t, http.StatusOK, "GET /v1/sandboxes/"+fenced.id, nil).Has(t, "end_reason", "fenced")
		s.wantAlive(t, bystander.suspect)
		return killed, fenced
	}
	t.Run("workers are killed and fenced", func(t *testing.T) { loseWorkers(t, func() {}) })

	t.Run("control can't reach the node", func(t *testing.T) {
		defer s.toNode.Mend()
		killed, fenced := loseWorkers(t, s.toNode.Cut)
		for _, id := range []string{killed.id, fenced.id} {
			if !product.Eventually(func() bool { return strings.Contains(s.node.Log(), `"reaped a stale sandbox" sandbox=`+id) }) {
				t.Errorf("it was not the reaper that destroyed %s", id)
			}
		}
	})

	t.Run("creates race with claims", func(t *testing.T) {
		random := rand.New(rand.NewPCG(10, 0))
		for range 8 {
			s.raceCreatesWithClaim(t, time.Duration(random.IntN(150))*time.Millisecond)
			live := s.control.Expect(t, http.StatusOK, "GET /v1/sandboxes", nil).Each("id")
			if onNode, want := s.listed(t), []string{bystander.id}; !slices.Equal(onNode, want) || !slices.Equal(live, want) {
				t.Fatalf("the node has %q and control %q; only %q has a current lease", onNode, live, want)
			}
		}
	})

	must(t, bystander.process.Kill())
	s.node.Options.NodeSettings = "reaper_interval: 200ms"
	s.node.Restart(t)
	for name, outage := range map[string]struct{ begin, end func(*testing.T) }{
		"control is down":      {func(*testing.T) { s.control.Kill() }, func(t *testing.T) { s.control.Start(t) }},
		"its database is down": {func(*testing.T) { s.database.Stop() }, func(t *testing.T) { s.database.Resume(t) }},
	} {
		t.Run("an unknown sandbox goes, but not while "+name, func(t *testing.T) {
			known := s.observeKnown(t, path.Base(s.control.Create(t, "{}")))
			outage.begin(t)
			box := s.node.NewSandbox(t)
			box.Put(t, box.Handle.EnvironmentID, "")
			unknown := s.observe(t, box.Handle.EnvironmentID)
			s.awaitPass(t, &s.passes, 4)
			s.wantAlive(t, known, unknown)
			outage.end(t)
			s.awaitPass(t, &s.verdicts, 1)
			s.wantReaped(t, unknown)
			s.wantAlive(t, known)
		})
	}
}

// reapedService is control and one node, with the test between them in both directions.
type reapedService struct {
	install  *product.Installation
	database *postgres.Server
	control  *product.Server
	node     *product.Service
	toNode   *relay.Relay
	// passes counts the reaper's calls, and verdicts those that succeeded.
	passes, verdicts atomic.Int64
}

func startReapedService(t *testing.T, nodeSettings string) *reapedService {
	s := &reapedService{install: product.Install(t), database: postgres.Start(t)}
	s.control = s.install.NewServer(t)
	target, err := url.Parse(s.control.URL)
	must(t, err)
	toControl := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			s.passes.Add(1)
			r.SetURL(target)
		},
		ModifyResponse: func(response *http.Response) error {
			if response.StatusCode == http.StatusOK {
				s.verdicts.Add(1)
			}
			return nil
		},
		ErrorLog: log.New(io.Discard, "", 0),
	})
	t.Cleanup(toControl.Close)
	s.node = s.install.StartService(t, product.ServiceOptions{ControlURL: toControl.URL, NodeSettings: nodeSettings})
	s.toNode = relay.Start(t, strings.TrimPrefix(s.node.Remote.URL, "https://"))
	relayed := &product.Service{Remote: s.node.Remote}
	relayed.Remote.URL = "https://" + s.toNode.Address
	s.control.Env = []string{"DATABASE_URL=" + s.database.NewDatabase(t)}
	s.control.Settings = "database: {url: 'env:DATABASE_URL'}\n" + cluster.SmallSandboxes + product.NodesYAML(relayed)
	s.control.Start(t)
	return s
}

// suspect is a sandbox, with its processes on the host.
type suspect struct {
	id   string
	pids []int
}

// observe proves that both probes see a sandbox, which has a file that is named after it.
// Its processes may be older than it is, and are those in the cgroup of the one that serves the file.
func (s *reapedService) observe(t *testing.T, id string) suspect {
	t.Helper()
	box := suspect{id: id}
	for _, group := range s.install.SandboxGroups() {
		pids, _ := cgroups.GetPids(group) // It may just have gone.
		if slices.ContainsFunc(pids, func(pid int) bool {
			_, err := os.Stat(fmt.Sprintf("/proc/%d/root/workspace/%s", pid, id))
			return err == nil
		}) {
			box.pids = pids
		}
	}
	s.wantAlive(t, box)
	return box
}

func (s *reapedService) observeKnown(t *testing.T, id string) suspect {
	t.Helper()
	s.control.Expect(t, http.StatusOK, "PUT /v1/sandboxes/"+id+"/files?path="+id, "")
	return s.observe(t, id)
}

func (s *reapedService) listed(t *testing.T) []string {
	t.Helper()
	ids, err := s.node.Sandboxes(t.Context())
	must(t, err)
	return ids
}

func (s *reapedService) hasProcesses(box suspect) bool {
	return slices.ContainsFunc(s.install.Processes("glovebox-runsc"), func(pid int) bool { return slices.Contains(box.pids, pid) })
}

func (s *reapedService) wantAlive(t *testing.T, boxes ...suspect) {
	t.Helper()
	for _, box := range boxes {
		if listed, running := slices.Contains(s.listed(t), box.id), s.hasProcesses(box); !listed || !running {
			t.Fatalf("%s should be alive; the node lists it: %t; it has processes: %t", box.id, listed, running)
		}
	}
}

// wantReaped tells the time by the reaper's own passes, which a busy machine
// delays along with their work. Two intervals hold two, and the third is too late.
func (s *reapedService) wantReaped(t *testing.T, boxes ...suspect) {
	t.Helper()
	tooLate := s.passes.Load() + 3
	for _, box := range boxes {
		var listed bool
		product.Eventually(func() bool {
			late := s.passes.Load() >= tooLate
			listed = slices.Contains(s.listed(t), box.id)
			return late || !listed
		})
		if listed {
			t.Fatalf("%s has outlived two of the reaper's intervals", box.id)
		}
	}
	if !product.Eventually(func() bool { return !slices.ContainsFunc(boxes, s.hasProcesses) }) {
		t.Fatalf("processes of %v are still on the host", boxes)
	}
}

func (s *reapedService) awaitPass(t *testing.T, counter *atomic.Int64, more int64) {
	t.Helper()
	if want := counter.Load() + more; !product.Eventually(func() bool { return counter.Load() >= want }) {
		t.Fatal("the reaper is not getting through its passes")
	}
}

func (s *reapedService) claim(t *testing.T, run string) (epoch string) {
	t.Helper()
	return s.control.Expect(t, http.StatusCreated, "POST /v1/runs/"+run+"/lease", `{"ttl_seconds": 600}`).Get("lease_epoch")
}

// raceCreatesWithClaim has several callers create sandboxes under one lease until
// they are refused. It claims the run anew, some time after the first has reached the node.
func (s *reapedService) raceCreatesWithClaim(t *testing.T, delay time.Duration) {
	t.Helper()
	request, before := fmt.Sprintf(`{"run_id": "raced", "lease_epoch": %s}`, s.claim(t, "raced")), len(s.listed(t))
	var creating sync.WaitGroup
	defer creating.Wait()
	for range 3 {
		creating.Go(func() {
			for range 10 {
				if reply, err := s.control.Try(t.Context(), "POST /v1/sandboxes", request); reply.Status != http.StatusCreated {
					if reply.Body.Get("error.code") != "StaleLease" {
						t.Errorf("a create got %d, %v: %s", reply.Status, err, reply.Body)
					}
					return
				}
			}
			t.Error("the old lease is never refused")
		})
	}
	if !product.Eventually(func() bool { return len(s.listed(t)) > before }) {
		t.Fatal("no sandbox reached the node")
	}
	time.Sleep(delay)
	s.claim(t, "raced")
}

// worker is a process that runs [workerProgram], and is mid-command.
type worker struct {
	suspect
	run     string
	process *os.Process
}

func (s *reapedService) startWorker(t *testing.T) worker {
	t.Helper()
	w := startWorker(t, s.control.URL)
	w.suspect = s.observeKnown(t, w.id)
	return w
}

func startWorker(t *testing.T, controlURL string) worker {
	t.Helper()
	w := worker{run: newCanary()}
	cmd := exec.CommandContext(t.Context(), "/usr/bin/python3", "-c", workerProgram, controlURL, w.run)
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = []string{}, &stderr
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The test's end has killed it.
	id, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatalf("the worker ended (%v): %s", cmd.Wait(), &stderr)
	}
	w.id, w.process = strings.TrimSpace(id), cmd.Process
	return w
}
