//go:build linux

package bench

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/test/rig/measure"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

var (
	samples = flag.Int("samples", 101, "how often to time each piece of work")
	only    = flag.String("only", "", "time only the work whose name matches this pattern")
)

const (
	warmUps = 3
	// settle lets the kernel finish with one sample's namespaces before the next is timed.
	settle = 100 * time.Millisecond
)

// A contender is a piece of work to time.
type contender struct {
	name string
	// prepare is called once, and returns the work. What that returns, unless nil, is called after the clock has stopped.
	prepare func() (work func() (tidy func()))
	ours    bool

	milliseconds []float64
}

func (c *contender) median() float64 { return measure.Median(c.milliseconds) }

func (c *contender) p99() float64 { return measure.Percentile(c.milliseconds, 99) }

// race times the contenders in turns, in an order that changes each round. It returns those that ran.
func race(contenders ...*contender) []*contender {
	chosen := regexp.MustCompile(*only)
	contenders = slices.DeleteFunc(slices.Clone(contenders), func(c *contender) bool { return !chosen.MatchString(c.name) })
	works := make([]func() func(), len(contenders))
	for i, c := range contenders {
		works[i] = c.prepare()
	}
	random := rand.New(rand.NewPCG(1, 1))
	for round := range warmUps + *samples {
		for _, i := range random.Perm(len(contenders)) {
			time.Sleep(settle)
			began := time.Now()
			tidy := works[i]()
			if took := time.Since(began); round >= warmUps {
				contenders[i].milliseconds = append(contenders[i].milliseconds, took.Seconds()*1000)
			}
			if tidy != nil {
				tidy()
			}
		}
	}
	return contenders
}

// running returns the work of running a program from its start to its exit.
func running(b *testing.B, command func() *exec.Cmd) func() func() {
	return func() func() {
		succeed(b, command())
		return nil
	}
}

func succeed(b *testing.B, cmd *exec.Cmd) (stdout string) {
	b.Helper()
	outcome := product.Finish(b, cmd)
	if outcome.ExitCode != 0 {
		b.Fatalf("%s: %+v", cmd, outcome)
	}
	return outcome.Stdout
}

// judge prints a figure beside its target. A miss is a finding, and fails nothing.
func judge(what string, figure float64, comparison string, target float64) {
	verdict := "MISSED"
	if comparison == "≤" && figure <= target || comparison == "≥" && figure >= target {
		verdict = "met"
	}
	fmt.Printf("%-72s %6.2f   %s %-4v %s\n", what, figure, comparison, target, verdict)
}
