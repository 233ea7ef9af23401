//go:build linux && integration

package installed

import (
	"crypto/rand"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/test/rig/chart"
	"github.com/glovebox-sh/glovebox/test/rig/measure"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

const barePod = `{"metadata": {"name": %q}, "spec": {"runtimeClassName": %q, "terminationGracePeriodSeconds": 0, "automountServiceAccountToken": false,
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

func (p peer) start(b *testing.B) (name string) {
	name = "bare-" + strings.ToLower(rand.Text())
	p.api.With("Content-Type", "application/json").Expect(b, http.StatusCreated, "POST "+barePods, fmt.Sprintf(barePod, name, p.Runtime, p.Image))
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

// race times two things in turns, and reports their medians and their ratio.
func race(b *testing.B, samples int, settle func(), ours, theirs func()) {
	const warmUps = 3
	var times [2][]float64
	for range warmUps + samples {
		for i, work := range []func(){ours, theirs} {
			settle()
			began := time.Now()
			work()
			times[i] = append(times[i], time.Since(began).Seconds()*1000)
		}
	}
	glovebox, other := measure.Median(times[0][warmUps:]), measure.Median(times[1][warmUps:])
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(glovebox, "ms-glovebox")
	b.ReportMetric(other, "ms-peer")
	b.ReportMetric(glovebox/other, "ratio")
}

// BenchmarkCreate times a create through the API, beside a pod of the same image and RuntimeClass becoming Running.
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
	race(b, 25, settle, func() {
		box := control.Create(b, "{}")
		remove = func() { control.Expect(b, http.StatusNoContent, "DELETE "+box, nil) }
	}, func() {
		pod := p.start(b)
		remove = func() { p.api.Expect(b, http.StatusOK, "DELETE "+barePods+"/"+pod, nil) }
	})
}

// BenchmarkCommand times `true` through the API, beside `kubectl exec` in a bare pod.
func BenchmarkCommand(b *testing.B) {
	p := newPeer(b)
	control, pod := p.Replicas(b)[0], p.start(b)
	defer p.api.Expect(b, http.StatusOK, "DELETE "+barePods+"/"+pod, nil)
	box := control.Create(b, "{}")
	defer control.Expect(b, http.StatusNoContent, "DELETE "+box, nil)
	race(b, 41, func() { time.Sleep(50 * time.Millisecond) }, func() {
		control.Expect(b, http.StatusOK, "POST "+box+"/commands", `{"command": ["true"]}`).Has(b, "exit_code", "0")
	}, func() { p.Kubectl(b, "default", "exec", pod, "--", "true") })
}

// BenchmarkIdle measures what one more idle sandbox costs, beside one more bare pod.
func BenchmarkIdle(b *testing.B) {
	const count, quiet = 20, 30 * time.Second
	p := newPeer(b)
	control := p.Replicas(b)[0]
	nodes := p.Processes("glovebox-node\x00--config")
	grow := func(add func()) (machines, onNodes float64) {
		time.Sleep(5 * time.Second)
		machines, onNodes = p.machineMemory(), measure.TotalPSS(b, nodes)
		for range count {
			add()
		}
		time.Sleep(5 * time.Second)
		return (p.machineMemory() - machines) / count, (measure.TotalPSS(b, nodes) - onNodes) / count
	}
	busy := func() float64 {
		before := runningTime(nodes)
		time.Sleep(quiet)
		return float64(runningTime(nodes)-before) / float64(quiet) * 1000
	}
	bare, _ := grow(func() { p.start(b) })
	p.api.Expect(b, http.StatusOK, "DELETE "+barePods, nil)
	time.Sleep(10 * time.Second)
	without := busy()
	ours, onNodes := grow(func() { control.Shell(b, control.Create(b, "{}"), "true") })
	listing := p.api.Expect(b, http.StatusOK, "GET /api/v1/namespaces/"+chart.Sandboxes+"/pods", nil)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours, "MiB-glovebox")
	b.ReportMetric(bare, "MiB-peer")
	b.ReportMetric(ours/bare, "ratio")
	b.ReportMetric(onNodes, "MiB-of-node")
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

func runningTime(pids []int) (total time.Duration) {
	for _, pid := range pids {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		for _, thread := range threads {
			var ran time.Duration
			text, _ := os.ReadFile(thread)
			_, _ = fmt.Sscan(string(text), &ran)
			total += ran
		}
	}
	return total
}
