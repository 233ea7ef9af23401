//go:build linux

package bench

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

const (
	trueCommand = `{"command": ["true"]}`
	// refill is ample for a spare to boot, so that no other sample shares the cores with that.
	refill = 400 * time.Millisecond
)

// BenchmarkLatency times all that a caller waits for, through HTTP, beside the peers.
func BenchmarkLatency(b *testing.B) {
	install := product.Install(b)
	server := install.Serve(b, "")
	repository := lazy(func() repository { return newRepository(b, "default") })
	daemon := lazy(func() dockerPeer { return newDockerPeer(b, install) })
	glovebox := func(name string, prepare func() func() func()) *contender {
		return &contender{name: name, prepare: prepare, ours: true}
	}
	peer := func(name string, prepare func() func() *exec.Cmd) *contender {
		return &contender{name: name, prepare: func() func() func() { return running(b, prepare()) }}
	}
	var (
		hit  = glovebox("Create and first result, pool hit", func() func() func() { return firstResult(b, server, true) })
		miss = glovebox("Create and first result, pool empty", func() func() func() {
			return firstResult(b, product.Install(b).Serve(b, "pool: {size: 0}"), false)
		})
		run = glovebox("glovebox run", func() func() func() {
			return running(b, func() *exec.Cmd { return install.Command("run", "--", "true") })
		})
		live = glovebox("A command in a live sandbox", func() func() func() {
			return asking(b, server, server.Create(b, "{}")+"/commands", trueCommand, "exit_code", "0")
		})
		cell = glovebox("The cell 1+1", func() func() func() {
			return asking(b, server, server.Create(b, `{"configuration_id": "interactive"}`)+"/cells", `{"code": "1+1"}`, "results.0.text", "2")
		})
		large = glovebox("A command among 50,000 files", func() func() func() {
			return asking(b, repository().server, repository().sandbox+"/commands", trueCommand, "exit_code", "0")
		})
		disturbed = glovebox("An edit among 50,000 files, beside a process", func() func() func() {
			r := newRepository(b, "interactive")
			r.server.Expect(b, http.StatusCreated, "POST "+r.sandbox+"/processes", `{"command": ["sleep", "3600"]}`)
			return asking(b, r.server, r.sandbox+"/commands", `{"command": ["sh", "-c", "echo >> 7/7/7"]}`, "files_changed.0.path", "7/7/7")
		})
		bwrap = peer("bwrap", func() func() *exec.Cmd {
			return func() *exec.Cmd {
				return exec.Command("bwrap", strings.Fields("--unshare-all --ro-bind /usr /usr --symlink usr/lib /lib --symlink usr/lib64 /lib64 --proc /proc --dev /dev /usr/bin/true")...)
			}
		})
		runscRun   = peer("runsc run", func() func() *exec.Cmd { return newBareRunsc(b, install, "true").run })
		runscExec  = peer("runsc exec", func() func() *exec.Cmd { return newBareRunsc(b, install, "sh", "-c", "echo up; cat").start(b) })
		dockerRun  = peer("docker run", func() func() *exec.Cmd { return daemon().run })
		dockerExec = peer("docker exec", func() func() *exec.Cmd { return daemon().start(b) })
		gitStatus  = peer("git status among 50,000 files", func() func() *exec.Cmd { return repository().status })
	)
	raced := race(hit, miss, run, bwrap, runscRun, dockerRun, live, cell, runscExec, dockerExec, large, disturbed, gitStatus)

	fmt.Printf("\n%-48s %10s %10s\n", "", "median ms", "p99 ms")
	for _, c := range raced {
		fmt.Printf("%-48s %10.1f %10.1f\n", c.name, c.median(), c.p99())
	}
	fmt.Println()
	for _, t := range []struct {
		ours, theirs *contender
		most         float64
	}{
		{hit, runscRun, 0.2}, {miss, runscRun, 1.5}, {run, runscRun, 2}, {run, dockerRun, 0.6}, {live, runscExec, 0.6}, {cell, runscExec, 0.6}, {large, gitStatus, 1},
	} {
		if slices.Contains(raced, t.ours) && slices.Contains(raced, t.theirs) {
			judge(t.ours.name+" / "+t.theirs.name, t.ours.median()/t.theirs.median(), "≤", t.most)
		}
	}
	must(b, os.WriteFile(filepath.Join(product.Root(b), "bin", "latency.svg"), chart(raced), 0o644))
	b.ReportMetric(0, "ns/op")
}

// asking returns the work of one request, whose reply must have a value at a place.
func asking(b *testing.B, server *product.Server, path, body, place, value string) func() func() {
	return func() func() {
		reply := server.Expect(b, http.StatusOK, "POST "+path, body)
		return func() { reply.Has(b, place, value) }
	}
}

// firstResult returns the work of a create and a command, and checks in the audit trail what the pool had.
func firstResult(b *testing.B, server *product.Server, hit bool) func() func() {
	server.Expect(b, http.StatusNoContent, "DELETE "+server.Create(b, "{}"), nil)
	var calls int
	return func() func() {
		box := server.Create(b, "{}")
		result := server.Expect(b, http.StatusOK, "POST "+box+"/commands", trueCommand)
		return func() {
			result.Has(b, "exit_code", "0")
			if calls++; calls > warmUps && server.PoolHit(b, box) != hit {
				b.Errorf("pool_hit is not %t", hit)
			}
			server.Expect(b, http.StatusNoContent, "DELETE "+box, nil)
			if hit {
				time.Sleep(refill)
			}
		}
	}
}

// lazy is [sync.OnceValue] for a function that may end the benchmark.
func lazy[T any](build func() T) func() T {
	var value *T
	return func() T {
		if value == nil {
			value = new(build())
		}
		return *value
	}
}
