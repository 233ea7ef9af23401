//go:build linux && integration

package installed

import (
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	mathrand "math/rand/v2"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/test/rig/chart"
	"github.com/glovebox-sh/glovebox/test/rig/measure"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

const barePod = `{"metadata": {"name": %q}, "spec": {"runtimeClassName": %q, "terminationGracePeriodSeconds": 0, "automountServiceAccountToken": %t,
  "containers": [{"name": "bare", "image": %q, "command": ["sleep", "600"]}]}}`

// peer starts bare pods straight at the API server, so that their time holds none of kubectl's.
type peer struct {
	*chart.Release
	api *product.Caller
}

const barePods = "/api/v1/namespaces/default/pods"

func newPeer(b *testing.B) peer {
	release := chart.Current(b)
	return peer{release, &product.Caller{URL: "http://" + release.Proxy(b), HTTP: http.DefaultClient}}
}

func (p peer) start(b *testing.B, withToken bool) (name string) {
	name = "bare-" + strings.ToLower(rand.Text())
	p.api.With("Content-Type", "application/json").Expect(b, http.StatusCreated, "POST "+barePods, fmt.Sprintf(barePod, name, p.Runtime, withToken, p.Image))
	watch, err := p.api.Open(b.Context(), "GET "+barePods+"?watch=true&timeoutSeconds=120&fieldSelector=status.phase%3DRunning,metadata.name%3D"+name, nil)
	if err == nil {
		defer watch.Body.Close()
		_, err = io.ReadFull(watch.Body, make([]byte, 1))
	}
	if err != nil || watch.StatusCode != http.StatusOK {
		b.Fatalf("the bare pod did not start: %v", err)
	}
	return name
}

// race times ours and its peers in turns, and reports their medians and our ratio to each.
func race(b *testing.B, samples int, settle, ours func(), peers map[string]func()) {
	const warmUps = 2
	contenders, times := maps.Clone(peers), map[string][]float64{}
	contenders["glovebox"] = ours
	for range warmUps + samples {
		for name, work := range contenders {
			settle()
			began := time.Now()
			work()
			times[name] = append(times[name], time.Since(began).Seconds()*1000)
		}
	}
	median := func(name string) float64 { return measure.Median(times[name][warmUps:]) }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median("glovebox"), "ms-glovebox")
	b.ReportMetric(measure.Percentile(times["glovebox"][warmUps:], 99), "ms-glovebox-p99")
	for name := range peers {
		b.ReportMetric(median(name), "ms-"+name)
		b.ReportMetric(median("glovebox")/median(name), "ratio-to-"+name)
	}
}

// BenchmarkPoolHit times a create and a first command through the API, beside a bare pod becoming Running.
func BenchmarkPoolHit(b *testing.B) {
	p := newPeer(b)
	control := p.Replicas(b)[0]
	// Control picks a node at random, and each must have seen the demand.
	for range 8 {
		control.Expect(b, http.StatusNoContent, "DELETE "+control.Create(b, "{}"), nil)
	}
	random, remove, misses := mathrand.New(mathrand.NewPCG(1, 1)), func() {}, 0
	settle := func() {
		remove()
		product.Eventually(func() bool { return !strings.Contains(p.Kubectl(b, chart.Sandboxes, "get", "pods"), " 0/") })
		time.Sleep(2*time.Second + time.Duration(random.Int64N(int64(time.Second))))
	}
	race(b, 15, settle, func() {
		box := control.Create(b, "{}")
		control.Expect(b, http.StatusOK, "POST "+box+"/commands", `{"command": ["true"]}`).Has(b, "exit_code", "0")
		remove = func() {
			if !control.PoolHit(b, box) {
				misses++
			}
			control.Expect(b, http.StatusNoContent, "DELETE "+box, nil)
		}
	}, map[string]func(){"pod": func() {
		pod := p.start(b, true)
		remove = func() { p.api.Expect(b, http.StatusOK, "DELETE "+barePods+"/"+pod, nil) }
	}})
	remove()
	b.ReportMetric(float64(misses), "misses")
}

// BenchmarkCreate times a create through the API with no pool, beside a pod of the same image and RuntimeClass becoming Running.
func BenchmarkCreate(b *testing.B) {
	p := newPeer(b)
	control := p.Replicas(b)[0]
	// A kubelet looks at its containers once a second, so each start must fall at random in that.
	random, remove := mathrand.New(mathrand.NewPCG(1, 1)), func() {}
	settle := func() {
		remove()
		time.Sleep(time.Second + time.Duration(random.Int64N(int64(time.Second))))
	}
	defer settle()
	bare := func(withToken bool) func() {
		return func() {
			pod := p.start(b, withToken)
			remove = func() { p.api.Expect(b, http.StatusOK, "DELETE "+barePods+"/"+pod, nil) }
		}
	}
	// A pod has a token's volume by default. Without any, it is spared a wait that every pod with one has.
	race(b, 25, settle, func() {
		box := control.Create(b, "{}")
		remove = func() {
			control.Expect(b, http.StatusNoContent, "DELETE "+box, nil)
			product.Eventually(func() bool { return len(p.Pods(b)) == 0 })
		}
	}, map[string]func(){"pod": bare(true), "volumeless-pod": bare(false)})
}

// BenchmarkCommand times `true` through the API, beside `kubectl exec` in a bare pod.
func BenchmarkCommand(b *testing.B) {
	p := newPeer(b)
	control, pod := p.Replicas(b)[0], p.start(b, true)
	defer p.api.Expect(b, http.StatusOK, "DELETE "+barePods+"/"+pod, nil)
	box := control.Create(b, "{}")
	defer control.Expect(b, http.StatusNoContent, "DELETE "+box, nil)
	race(b, 41, func() { time.Sleep(50 * time.Millisecond) }, func() {
		control.Expect(b, http.StatusOK, "POST "+box+"/commands", `{"command": ["true"]}`).Has(b, "exit_code", "0")
	}, map[string]func(){"kubectl": func() { p.Kubectl(b, "default", "exec", pod, "--", "true") }})
}

// BenchmarkIdle measures what one more idle sandbox costs, beside one more bare pod.
func BenchmarkIdle(b *testing.B) {
	const count, quiet = 20, 30 * time.Second
	p := newPeer(b)
	control := p.Replicas(b)[0]
	nodes := p.Processes("glovebox-node\x00--config")
	grow := func(add func()) float64 {
		time.Sleep(5 * time.Second)
		before := p.machineMemory()
		for range count {
			add()
		}
		time.Sleep(5 * time.Second)
		return (p.machineMemory() - before) / count
	}
	busy := func() float64 {
		before := measure.RunningTime(nodes)
		time.Sleep(quiet)
		return float64(measure.RunningTime(nodes)-before) / float64(quiet) * 1000
	}
	bare := grow(func() { p.start(b, true) })
	p.api.Expect(b, http.StatusOK, "DELETE "+barePods, nil)
	time.Sleep(10 * time.Second)
	without := busy()
	ours := grow(func() { control.Shell(b, control.Create(b, "{}"), "true") })
	listing := p.api.Expect(b, http.StatusOK, "GET /api/v1/namespaces/"+chart.Sandboxes+"/pods", nil)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours, "MiB-glovebox")
	b.ReportMetric(bare, "MiB-peer")
	b.ReportMetric(ours/bare, "ratio")
	// What so few add to a node is lost in its heap, so this is all that the nodes hold.
	b.ReportMetric(measure.TotalPSS(b, nodes)/count, "MiB-of-node-at-most")
	b.ReportMetric((busy()-without)/count, "millicores-of-node")
	b.ReportMetric(float64(len(listing))/count/1024, "KiB-of-JSON")
}

// machineMemory returns the PSS, in MiB, of all on the cluster's machines: pods, shims, runtimes and kubelets.
func (p peer) machineMemory() (total float64) {
	for _, pid := range p.Processes("") {
		// Some have ended, or never had any.
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		var kibibytes float64
		_, after, _ := strings.Cut(string(text), "Pss:")
		_, _ = fmt.Sscan(after, &kibibytes)
		total += kibibytes / 1024
	}
	return total
}
