//go:build integration && linux

package integration

import (
	"flag"
	"fmt"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/crashes"
)

var firstSeed = flag.Uint64("seed", 2, "the first seed of the workload that is killed at random")

func TestKillsLoseAndLeakNothing(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+3; seed++ {
		t.Run(fmt.Sprint("cluster/seed=", seed), func(t *testing.T) { crashes.OnCluster(t).Run(t, seed, 16) })
		t.Run(fmt.Sprint("lone/seed=", seed), func(t *testing.T) { crashes.OnLoneServer(t).Run(t, seed, 12) })
	}
}
