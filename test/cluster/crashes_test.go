//go:build linux

package cluster

import (
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/crashes"
)

// These are the short forms. test/integration has more seeds and more kills.

func TestKillsInAClusterLoseAndLeakNothing(t *testing.T) { crashes.OnCluster(t).Run(t, 1, 8) }

func TestKillsOfALoneServerLoseAndLeakNothing(t *testing.T) { crashes.OnLoneServer(t).Run(t, 1, 6) }
