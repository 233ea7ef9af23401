//go:build linux

package crashes

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/test/rig/cluster"
	"github.com/glovebox-sh/glovebox/test/rig/postgres"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// Soak is several tenants' work beside one that hits every limit, while control and the
// node are killed, the database restarts and the disk fills. Run it on a sealed network.
type Soak struct {
	Seed uint64
	// Sandboxes is the least that are created, with ten commands for each.
	Sandboxes int64
	// Faults is how often each kind strikes.
	Faults int64
	// Services has PostgreSQL and a node of its own, in place of SQLite and a child.
	Services bool
}

const sandboxQuota = 5

var soakSettings = cluster.BriefPool + fmt.Sprintf(`auth_mode: token
image: test
limits: {cpu_millicores: 1000, memory_bytes: 128MiB, pids_max: 32, workspace_bytes: 32MiB, inodes_max: 1000}
output: {maximum_bytes: 1MiB}
quota: {sandboxes_per_tenant: %d}
egress: {mode: allowlist, destinations: ["listed.example.com:80"]}
network: {access: allow}
telemetry: {metrics_tenant: ops}
`, sandboxQuota)

func (soak Soak) start(t *testing.T) *Service {
	// Its own files stay off the disk that fills.
	var database *postgres.Server
	if soak.Services {
		database = postgres.Start(t)
	}
	disk := mountSmallDisk(t)
	t.Setenv("TMPDIR", disk)
	install := product.Install(t)
	install.ImportImage(t)
	server := install.NewServer(t)
	s := &Service{install: install, replicas: []*product.Server{server}, victims: []victim{controlOf(t, server), fillerOf(t, disk)}}
	if soak.Services {
		node := install.StartService(t, product.ServiceOptions{ControlURL: server.URL, Settings: soakSettings, NodeSettings: reaperSetting})
		server.Env = []string{"DATABASE_URL=" + database.NewDatabase(t)}
		server.Settings = soakSettings + "database: {url: 'env:DATABASE_URL', max_connections: 4}\n" + product.NodesYAML(node)
		s.nodes, s.victims = append(s.nodes, node), append(s.victims, nodeOf(t, node), victim{"database", func() {
			database.Stop()
			time.Sleep(outage)
			database.Resume(t)
		}})
	} else {
		server.Settings, s.victims = soakSettings+"node: {"+reaperSetting+"}", append(s.victims, childOf(install))
	}
	server.Start(t)
	return s
}

// Run runs it, and checks what is there afterwards.
func (soak Soak) Run(t *testing.T) {
	s, counts, greedy := soak.start(t), newTally(), new(greed)
	server := s.replicas[0]
	var credentials []http.Header
	for _, tenant := range []string{"greedy", "first", "second", "third"} {
		credentials = append(credentials, server.NewKey(t, tenant, "--scope", "admin").Header)
	}
	workers, scraper := s.newWorkers(counts, soak.Seed, soakSteps, credentials...), server.NewKey(t, "ops", "--scope", "metrics.read")
	workers[0].steps = []step{greedy.step}

	idle := s.census()
	// What a program makes at its first use, such as its connections, is no leak.
	must(t, workers[1].runJob(t.Context()))
	s.checkNothingLeft(t, idle)
	before := holdings(t, server, scraper)

	random := rand.New(rand.NewPCG(soak.Seed, 0))
	whileWorking(t, workers, func() {
		for range soak.Faults {
			s.strikeEach(t, counts, random, max(soak.Sandboxes/(soak.Faults*int64(len(s.victims))), workerCount))
		}
		for _, v := range s.victims {
			counts.strikeUntilNoticed(t, v)
		}
		// A kill hides its program's leaks, so the last of the work has none.
		calm := max(soak.Sandboxes, counts.sandboxes.Load()+soak.Sandboxes/3)
		counts.await(t, func() bool {
			return counts.sandboxes.Load() >= calm && counts.commands.Load() >= 10*soak.Sandboxes && greedy.hasHitAll()
		})
	})
	artifacts := 0
	for _, w := range workers {
		s.checkRecords(t, []*worker{w})
		artifacts += len(w.artifacts)
	}
	t.Logf("%d commands, %d sandboxes and %d artifacts, through faults of %v, which cut %v requests and refused %v", counts.commands.Load(), counts.sandboxes.Load(), artifacts, counts.kills, counts.cut, counts.refused)
	for _, v := range s.victims {
		if !counts.noticed(v.role) {
			t.Errorf("no request noticed a fault of the %s, so the test shows nothing of that", v.role)
		}
	}
	s.checkCensusSees(t, idle)
	for _, w := range workers {
		s.deleteEverything(t, []*worker{w})
	}
	s.checkNothingLeft(t, idle)
	var after holding
	if !product.Eventually(func() bool { after = holdings(t, server, scraper); return after.within(before) }) {
		t.Errorf("the programs began with %+v, and end with %+v", before, after)
	}
	t.Logf("at the start %+v and %v; at the end %+v and %v", before, idle, after, s.census())
}

// holding is what the two programs have open.
type holding struct{ ControlGoroutines, ControlDescriptors, NodeGoroutines, NodeDescriptors float64 }

func (h holding) within(other holding) bool {
	return h.ControlGoroutines <= other.ControlGoroutines && h.ControlDescriptors <= other.ControlDescriptors &&
		h.NodeGoroutines <= other.NodeGoroutines && h.NodeDescriptors <= other.NodeDescriptors
}

// holdings takes the least of some readings, since a chore may be under way at any one.
func holdings(t *testing.T, server *product.Server, scraper *product.Caller) holding {
	// The pool of connections to the database only grows, so it is always measured full.
	var filling sync.WaitGroup
	for range 32 {
		filling.Go(func() { _, _ = scraper.Try(t.Context(), "GET /metrics", nil) })
	}
	filling.Wait()
	least := holding{1e9, 1e9, 1e9, 1e9}
	for range 20 {
		server.HTTP.CloseIdleConnections()
		time.Sleep(30 * time.Millisecond)
		m := scraper.Metrics(t)
		least = holding{
			min(least.ControlGoroutines, m["go_goroutines"]), min(least.ControlDescriptors, m["process_open_fds"]-sqliteFiles(server.Pid())),
			min(least.NodeGoroutines, m.Sum("go_goroutines", "node_id")), min(least.NodeDescriptors, m.Sum("process_open_fds", "node_id")),
		}
	}
	return least
}

// sqliteFiles counts those of a pool whose reads are too quick for it to be filled at will, up to its size.
func sqliteFiles(pid int) (count float64) {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // The pattern is well formed.
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.Contains(target, "glovebox.db") {
			count++
		}
	}
	const fiveConnections = 5*2 + 1
	return min(count, fiveConnections)
}
