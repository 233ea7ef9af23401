//go:build linux

package bench

import (
	"os/exec"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/test/rig/measure"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

const (
	warmUps = 3
	samples = 41
	// settle lets the kernel finish with one run's namespaces before the next is timed.
	settle = 100 * time.Millisecond
)

// BenchmarkRun times `glovebox run -- true` and `runsc run`, in turns, from
// start to exit.
func BenchmarkRun(b *testing.B) {
	install := product.Install(b)
	peer := newBareRunsc(b, install, "true")
	var ours, theirs []float64
	for range warmUps + samples {
		ours = append(ours, milliseconds(b, install.Command("run", "--", "true")))
		theirs = append(theirs, milliseconds(b, peer.run()))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(measure.Median(ours[warmUps:]), "ms-glovebox")
	b.ReportMetric(measure.Median(theirs[warmUps:]), "ms-runsc")
	b.ReportMetric(measure.Median(ours[warmUps:])/measure.Median(theirs[warmUps:]), "ratio")
}

func milliseconds(b *testing.B, cmd *exec.Cmd) float64 {
	time.Sleep(settle)
	began := time.Now()
	if outcome := product.Finish(b, cmd); outcome.ExitCode != 0 {
		b.Fatalf("%s: %+v", cmd, outcome)
	}
	return float64(time.Since(began)) / float64(time.Millisecond)
}
