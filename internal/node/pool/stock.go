package pool

import (
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/node/driver"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Shape is all that a machine is made from. A spare goes only to a sandbox of its own shape.
type Shape struct {
	Driver driver.Driver
	Image  sandbox.Digest
	Limits sandbox.Limits
	Pod    sandbox.Pod
	// syscalls are joined, so that shapes compare.
	syscalls string
}

// ShapeOf returns the shape of a sandbox whose filter allows so many calls.
func ShapeOf(chosen driver.Driver, spec sandbox.Spec, syscalls []string) Shape {
	// The node alone enforces these.
	spec.Limits.WallClockSeconds, spec.Limits.FilesChangedMax = 0, 0
	return Shape{Driver: chosen, Image: spec.ImageDigest, Limits: spec.Limits, Pod: spec.Pod, syscalls: strings.Join(syscalls, " ")}
}

// A stock is the spares of one shape, and the demand for them.
type stock struct {
	shape Shape
	// spares is oldest first.
	spares []*Spare
	wanted int
	// unneeded is the fewest that have been on hand since the last review.
	unneeded   int
	lastDemand time.Time
}

func (s *stock) remove(spare *Spare) {
	s.spares = slices.DeleteFunc(s.spares, func(other *Spare) bool { return other == spare })
	s.unneeded = min(s.unneeded, len(s.spares))
}

// noteDemand asks for one more after each miss, so that the same burst would all be hits.
func (s *stock) noteDemand(hit bool, most int, now time.Time) {
	if s.lastDemand = now; !hit || s.wanted == 0 {
		s.wanted, s.unneeded = min(s.wanted+1, most), 0
	}
}

// review gives up half of what has gone unneeded, but never the last.
func (s *stock) review() {
	s.wanted = max(s.wanted-(s.unneeded+1)/2, min(s.wanted, 1))
	s.unneeded = min(s.wanted, len(s.spares))
}

// divide shares out the pool, one spare at a time to each stock in turn that wants more.
func divide(size int, stocks []*stock) []int {
	shares := make([]int, len(stocks))
	for more := true; more; {
		more = false
		for i, s := range stocks {
			if size > 0 && shares[i] < s.wanted {
				shares[i], size, more = shares[i]+1, size-1, true
			}
		}
	}
	return shares
}
