//go:build linux

package bench

import (
	"net/http"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/test/rig/measure"
)

const maxCellRatio = 0.6

// BenchmarkCell times the cell `1+1` in a warm interpreter through HTTP, with its
// audit, beside `runsc exec` of `true` in a running bare sandbox, in turns.
func BenchmarkCell(b *testing.B) {
	install, control, _ := startControlAndNode(b)
	request := "POST " + control.Create(b, `{"configuration_id": "interactive"}`) + "/cells"
	execTrue := newBareRunsc(b, install, "sh", "-c", "echo up; cat").start(b)
	var cells, execs []float64
	for range warmUps + samples {
		began := time.Now()
		reply := control.Expect(b, http.StatusOK, request, `{"code": "1+1"}`)
		between := time.Now()
		must(b, execTrue().Run())
		cells, execs = append(cells, between.Sub(began).Seconds()*1000), append(execs, time.Since(between).Seconds()*1000)
		reply.Has(b, "results.0.text", "2")
	}
	cell, exec := measure.Median(cells[warmUps:]), measure.Median(execs[warmUps:])
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(cell, "ms-cell")
	b.ReportMetric(exec, "ms-runsc-exec")
	b.ReportMetric(cell/exec, "ratio")
	if cell/exec > maxCellRatio {
		b.Errorf("a cell takes %.2f times as long as runsc exec; the target is at most %v", cell/exec, maxCellRatio)
	}
}
