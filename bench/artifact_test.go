//go:build linux

package bench

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/test/rig/measure"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/s3"
)

// BenchmarkArtifactMemory measures what a 512 MiB export, and then a download, adds
// to control and to a node, on each store. It also gives the time of each, as a
// ratio to that of downloading the same file from its workspace.
func BenchmarkArtifactMemory(b *testing.B) {
	b.Run("directory", func(b *testing.B) { measureArtifact(b, s3.Directory(b)) })
	b.Run("s3", func(b *testing.B) { measureArtifact(b, s3.Start(b).NewPlace(b)) })
}

func measureArtifact(b *testing.B, place s3.Place) {
	install, control, node := startControlAndNode(b)
	control.Settings += "artifacts: {" + place.Setting + "}\n"
	const conversation = "/v1/conversations/bench"
	run := func(script string) product.Document {
		return control.Expect(b, http.StatusOK, "POST "+conversation+"/commands", map[string]string{"shell": script, "configuration_id": "assistant"})
	}
	digest := run(fmt.Sprintf("head -c %d /dev/urandom > large", transferBytes)).Get("files_changed.0.sha256")
	download := func(path string) {
		response, err := control.Open(b.Context(), "GET "+path, nil)
		must(b, err)
		defer response.Body.Close()
		received := sha256.New()
		_, err = io.Copy(received, response.Body)
		if must(b, err); fmt.Sprintf("%x", received.Sum(nil)) != digest {
			b.Fatalf("%s came back changed, with %s", path, response.Status)
		}
	}
	began := time.Now()
	download(conversation + "/files?path=large")
	peer := time.Since(began)

	measure := func(name string, transfer func()) {
		// New processes have no memory from an earlier transfer to use again.
		node.Restart(b)
		control.Start(b)
		run("true")
		controls, nodes, began := watchPeak(b, control.Pid()), watchPeak(b, install.Processes("glovebox-node")...), time.Now()
		transfer()
		b.ReportMetric(float64(time.Since(began))/float64(peer), "ratio-"+name)
		for service, added := range map[string]float64{"control": controls(), "node": nodes()} {
			b.ReportMetric(added, "MiB-"+name+"-"+service)
			if added >= maxAddedMiB {
				b.Errorf("the %s added %.1f MiB to the %s; the target is under %d", name, added, service, maxAddedMiB)
			}
		}
	}
	var exported product.Document
	measure("export", func() {
		exported = control.Expect(b, http.StatusCreated, "POST "+conversation+"/exports", `{"path": "large"}`)
	})
	measure("download", func() { download("/v1/artifacts/" + exported.Get("artifact_id") + "/content") })
	b.ReportMetric(0, "ns/op")
}

// watchPeak returns a function that gives how far the resident size of some
// processes has since risen at its peak, in MiB.
func watchPeak(b *testing.B, pids ...int) func() float64 {
	total := func(counter string) (sum float64) {
		for _, pid := range pids {
			sum += measure.Mebibytes(b, pid, "status", counter)
		}
		return sum
	}
	for _, pid := range pids {
		must(b, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0)) // This resets the peak.
	}
	before := total("VmRSS")
	return func() float64 { return total("VmHWM") - before }
}
