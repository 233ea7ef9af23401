//go:build linux

package server

import (
	"net"
	"net/http"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
)

func TestSealedNetwork(t *testing.T) {
	t.Parallel()
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		install := product.Install(t)
		t.Run("dev mode stays on loopback", func(t *testing.T) {
			// The port is taken, so a server that tried to bind it would have another complaint.
			_, port, err := net.SplitHostPort(network.Listen(t, sealed.HostAddress+":0").Addr().String())
			must(t, err)
			for _, host := range []string{sealed.HostAddress, "0.0.0.0", "", "[::]"} {
				outcome := install.Glovebox(t, "serve", "--listen", host+":"+port)
				contains(t, outcome.Stderr, `auth_mode is "dev"`)
				if outcome.ExitCode == 0 {
					t.Errorf("with the host %q: %+v", host, outcome)
				}
			}
		})
		t.Run("egress is in the trail", func(t *testing.T) {
			allowed, other := network.Decoy(t, "203.0.113.10:80"), network.Decoy(t, "203.0.113.11:80")
			network.DNS.Set(t, "api.example.test", "203.0.113.10")
			network.DNS.Set(t, "cdn.example.test", "203.0.113.11")
			c := serveDev(t, install, "egress: {mode: allowlist, destinations: [\"api.example.test:80\"]}\n").Caller
			const source = `
import urllib.request as r
for host in "api", "cdn":
    try: print(r.urlopen(f"http://{host}.example.test/").read().decode())
    except OSError as e: print(getattr(e, "code", "unreachable"))`
			// The operator's yes is not enough.
			refuse(t, c, http.StatusForbidden, "Forbidden", "POST "+create(t, c, "default")+"/commands", object{"python": source, "network": true})

			box := create(t, c, configure(t, c, "", `network: {access: allow, destinations: ["api.example.test:80"]}`, ""))
			run(t, c, box, object{"python": source}).Has(t, "stdout", "unreachable\nunreachable\n")
			result := run(t, c, box, object{"python": source, "network": true})
			result.Has(t, "stdout", allowed.Canary+"\n403\n", "egress_refusals.0.host", "cdn.example.test")
			trail := c.Expect(t, http.StatusOK, "GET "+box+"/events?type=egress", nil)
			wantList(t, trail.Each("details.host"), "api.example.test", "cdn.example.test")
			wantList(t, trail.Each("details.outcome"), "allowed", "refused")
			trail.Has(t, "items.0.details.address", "203.0.113.10", "items.1.details.reason", "host_not_allowed", "items.1.details.command_id", result.Get("command_id"))
			if allowed.Connections(t) != 1 || other.Connections(t) != 0 {
				t.Errorf("the hosts had %d and %d connections", allowed.Connections(t), other.Connections(t))
			}
		})
	})
}
