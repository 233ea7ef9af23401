//go:build linux

package e2b

import (
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/e2bsdk"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
	"github.com/glovebox-sh/glovebox/test/rig/testimage"
)

func TestNetwork(t *testing.T) {
	t.Parallel()
	// Neither can be installed from the sealed network.
	release := e2bsdk.Releases[*version]
	release.Methods(t)
	testimage.Base(t)
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		kept, dropped := network.Decoy(t, "203.0.113.10:80"), network.Decoy(t, "203.0.113.11:80")
		network.DNS.Set(t, "kept.b.example.test", "203.0.113.10")
		network.DNS.Set(t, "dropped.b.example.test", "203.0.113.11")
		server := serve(t)
		target := e2bsdk.Target{URL: server.URL, APIKey: keyOf(server.NewKey(t, "acme")), Env: []string{"KEPT=" + kept.Canary, "DROPPED=" + dropped.Canary}}
		release.Run(t, target, "testdata/network.sealed.mjs")
		if got := dropped.Connections(t); got != 1 {
			t.Errorf("the host that only one sandbox may reach had %d connections", got)
		}
	})
}
