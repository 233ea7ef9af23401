//go:build linux && integration

package soak

import (
	"flag"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/crashes"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
	"github.com/glovebox-sh/glovebox/test/rig/testimage"
)

var (
	seed      = flag.Uint64("seed", 1, "fixes what each tenant asks for, and the order of the faults")
	sandboxes = flag.Int64("sandboxes", 40, "how many to create, with ten commands for each")
	faults    = flag.Int64("faults", 1, "how often each kind of fault strikes")
)

func soak(t *testing.T, services bool) {
	testimage.Tarball(t)
	sealed.Run(t, func(t *testing.T, _ *sealed.Network) {
		crashes.Soak{Seed: *seed, Sandboxes: *sandboxes, Faults: *faults, Services: services}.Run(t)
	})
}

func TestOneMachine(t *testing.T) { soak(t, false) }

func TestServices(t *testing.T) { soak(t, true) }
