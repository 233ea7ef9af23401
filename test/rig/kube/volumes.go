//go:build linux

package kube

import (
	"fmt"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/box"
)

// volumeNames names the volumes of the class "static".
func volumeNames() (names []string) {
	for i := range 12 {
		names = append(names, fmt.Sprintf("static-%d", i+1))
	}
	return names
}

// makeVolumes puts each volume at /run/volumes/NAME in every box.
func (c *Cluster) makeVolumes(tb testing.TB) {
	tb.Helper()
	for _, in := range append([]*box.Box{c.Control}, c.Nodes...) {
		runScript(tb, in.PrivilegedCommand, "volumes.sh", append([]string{c.path("volumes")}, volumeNames()...)...)
	}
}

func (c *Cluster) recycleVolumes(tb testing.TB) {
	tb.Helper()
	c.background(tb, c.Control, "recycle.sh", c.Command(script(tb, "recycle.sh")...))
}
