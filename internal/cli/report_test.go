package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

func TestAdviceOnAServer(t *testing.T) {
	known := bounds{WallClockSeconds: 60, onServer: true}
	for _, c := range []struct {
		result sandbox.Result
		bounds bounds
		want   string
	}{
		{sandbox.Result{KilledBy: sandbox.KilledTimeout, Timeout: time.Second}, known, "of 1s; raise it with --timeout"},
		{sandbox.Result{KilledBy: sandbox.KilledTimeout, Timeout: time.Minute}, known, "of 1m0s; use a class with a larger limits.wall_clock_seconds"},
		{sandbox.Result{KilledBy: sandbox.KilledTimeout, Timeout: time.Minute}, unknownBounds(), "--timeout, up to the class's limits.wall_clock_seconds"},
		{sandbox.Result{KilledBy: sandbox.KilledMemory}, unknownBounds(), "the memory limit; use a class with a larger limits.memory_bytes"},
		{sandbox.Result{KilledBy: "NEWER"}, known, "(NEWER): this version of glovebox knows no more"},
	} {
		if got := describeKill(c.result, c.bounds); !strings.HasSuffix(got, c.want) {
			t.Errorf("got %q, want it to end in %q", got, c.want)
		}
	}
}
