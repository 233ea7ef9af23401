//go:build linux

package bench

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/test/rig/measure"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// BenchmarkSustained creates, runs and destroys as fast as it can, which drains the
// pool, in turns with bare `runsc run` at the same concurrency.
func BenchmarkSustained(b *testing.B) {
	const callers, rounds, each = 4, 5, 15
	install := product.Install(b)
	server, peer := install.Serve(b, ""), newBareRunsc(b, install, "true")
	rate := func(cycle func(), finish func()) float64 {
		time.Sleep(2 * time.Second)
		began := time.Now()
		var all sync.WaitGroup
		for range callers {
			all.Go(func() {
				for range each {
					cycle()
				}
			})
		}
		all.Wait()
		finish()
		return callers * each / time.Since(began).Seconds()
	}
	var mu sync.Mutex
	var boxes []string
	var ours, theirs []float64
	for range rounds {
		spares := install.Machines()
		ours = append(ours, rate(func() {
			box := server.Create(b, "{}")
			server.Expect(b, http.StatusOK, "POST "+box+"/commands", trueCommand).Has(b, "exit_code", "0")
			server.Expect(b, http.StatusNoContent, "DELETE "+box, nil)
			mu.Lock()
			defer mu.Unlock()
			boxes = append(boxes, box)
		}, func() {
			// The spares that it began with must be paid for, and so must the removals that no caller waited for.
			product.Eventually(func() bool { n := install.Machines(); return n >= spares && n <= int(config.Default().Pool.Size) })
		}))
		theirs = append(theirs, rate(func() { succeed(b, peer.run()) }, func() {}))
	}
	created := len(boxes)
	hits := len(slices.DeleteFunc(boxes, func(box string) bool { return !server.PoolHit(b, box) }))
	fmt.Printf("\nWith %d callers: %.1f sandboxes a second, of which %d%% were pool hits; runsc run, %.1f\n", callers, measure.Median(ours), 100*hits/created, measure.Median(theirs))
	judge("Sustained create, run and destroy / runsc run", measure.Median(ours)/measure.Median(theirs), "≥", 0.7)
	b.ReportMetric(0, "ns/op")
}

// BenchmarkDensity measures what 200 idle sandboxes cost, with their server and node,
// and times a command in one of 20 and in one of 200. Those take turns, because a
// machine's speed drifts by more than the target allows.
func BenchmarkDensity(b *testing.B) {
	const few, many, rounds, quiet = 20, 200, 6, 30 * time.Second
	install := product.Install(b)
	// By default a node promises less, since each of these may grow to its limits.
	server := install.Serve(b, "{pool: {size: 0}, capacity: {memory_overcommit: 1000, task_overcommit: 100, disk_overcommit: 100}}")
	var boxes []string
	grow := func(count int) {
		for len(boxes) < count {
			boxes = append(boxes, server.Create(b, "{}"))
			server.Expect(b, http.StatusOK, "POST "+boxes[len(boxes)-1]+"/commands", trueCommand)
		}
	}
	latency := func() (milliseconds []float64) {
		time.Sleep(3 * time.Second)
		for i := range *samples {
			time.Sleep(settle / 4)
			began := time.Now()
			server.Expect(b, http.StatusOK, "POST "+boxes[i%few]+"/commands", trueCommand)
			milliseconds = append(milliseconds, time.Since(began).Seconds()*1000)
		}
		return milliseconds
	}
	shrink := func() {
		for _, box := range boxes[few:] {
			server.Expect(b, http.StatusNoContent, "DELETE "+box, nil)
		}
		boxes = boxes[:few]
		product.Eventually(func() bool { return install.Machines() == few })
		// The kernel frees their namespaces and cgroups later, which would slow the 20 and flatter the ratio.
		time.Sleep(quiet / 2)
	}
	grow(many)
	time.Sleep(quiet)
	pids := slices.Concat(install.Processes("glovebox-runsc"), install.Processes("glovebox-node"), []int{server.Pid()})
	before, began := measure.RunningTime(pids), time.Now()
	time.Sleep(quiet)
	busy := 100 * float64(measure.RunningTime(pids)-before) / float64(time.Since(began))
	memory := measure.TotalPSS(b, pids) / many
	var among20, among200 []float64
	for range rounds {
		grow(many)
		among200 = append(among200, latency()...)
		shrink()
		among20 = append(among20, latency()...)
	}

	fmt.Printf("\nA command takes %.1f ms (p99 %.1f) with %d live, and %.1f ms (p99 %.1f) with %d\n",
		measure.Median(among20), measure.Percentile(among20, 99), few, measure.Median(among200), measure.Percentile(among200, 99), many)
	judge("A command with 200 live / with 20", measure.Median(among200)/measure.Median(among20), "≤", 1.2)
	judge("MiB of PSS for each of 200 idle sandboxes", memory, "≤", 20)
	judge("Percent of one core for all 200", busy, "≤", 5)
	b.ReportMetric(0, "ns/op")
}
