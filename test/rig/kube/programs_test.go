//go:build linux

package kube

import (
	"os"
	"regexp"
	"testing"
)

func TestShimIsOfTheCheckoutsGVisor(t *testing.T) {
	pin := func(goMod string) string {
		content, err := os.ReadFile(goMod)
		must(t, err)
		return string(regexp.MustCompile(`gvisor\.dev/gvisor v\S+`).Find(content))
	}
	if shim, runsc := pin("programs/shim/go.mod"), pin("../../../go.mod"); shim != runsc {
		t.Errorf("programs/shim has %q, and runsc is of %q", shim, runsc)
	}
}
