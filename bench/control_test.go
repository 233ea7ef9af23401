//go:build linux

package bench

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/measure"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

const (
	transferBytes = 512 << 20
	maxAddedMiB   = 32
)

// startControlAndNode starts control on SQLite, with a node that is a service of its own.
func startControlAndNode(b *testing.B) (*product.Installation, *product.Server, *product.Service) {
	install := product.Install(b)
	control := install.NewServer(b)
	node := install.StartService(b, product.ServiceOptions{ControlURL: control.URL})
	control.Settings = product.NodesYAML(node)
	control.Start(b)
	return install, control, node
}

// BenchmarkTransferMemory measures what a 512 MiB upload, and then a download,
// adds to control and to a node: the peak resident size, less the size before.
func BenchmarkTransferMemory(b *testing.B) {
	install, control, node := startControlAndNode(b)
	const conversation = "/v1/conversations/bench"
	const file = conversation + "/files?path=large"
	measure := func(name string, transfer func()) {
		// New processes have no memory from an earlier transfer to use again.
		node.Restart(b)
		control.Start(b)
		control.Expect(b, http.StatusOK, "POST "+conversation+"/commands", `{"command": ["true"], "configuration_id": "assistant"}`)
		services := map[string][]int{"control": {control.Pid()}, "node": install.Processes("glovebox-node")}
		total := func(service, counter string) (sum float64) {
			for _, pid := range services[service] {
				sum += measure.Mebibytes(b, pid, "status", counter)
			}
			return sum
		}
		before := map[string]float64{}
		for service, pids := range services {
			for _, pid := range pids {
				// This resets the peak.
				must(b, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0))
			}
			before[service] = total(service, "VmRSS")
		}
		transfer()
		for service := range services {
			added := total(service, "VmHWM") - before[service]
			b.ReportMetric(added, "MiB-"+name+"-"+service)
			if added >= maxAddedMiB {
				b.Errorf("the %s added %.1f MiB to the %s; the target is under %d", name, added, service, maxAddedMiB)
			}
		}
	}
	sent, received := sha256.New(), sha256.New()
	measure("upload", func() {
		control.Expect(b, http.StatusOK, "PUT "+file, io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), transferBytes), sent))
	})
	measure("download", func() {
		response, err := control.Open(b.Context(), "GET "+file, nil)
		must(b, err)
		defer response.Body.Close()
		_, err = io.Copy(received, response.Body)
		must(b, err)
	})
	if string(sent.Sum(nil)) != string(received.Sum(nil)) {
		b.Fatal("the file came back changed")
	}
	b.ReportMetric(0, "ns/op")
}
