//go:build linux

package gates

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/mechanism"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
	"github.com/glovebox-sh/glovebox/test/rig/testimage"
)

// fetchProbe takes HOST:PORT, and prints the answers to a request for it in each
// way there is: directly, and through any proxy by plain HTTP and by CONNECT.
const fetchProbe = `
import http.client, os, sys, urllib.parse
target, proxy = sys.argv[1], urllib.parse.urlsplit(os.environ.get("http_proxy", "")).netloc
def fetch(server, url, tunnel=None):
    try:
        connection = http.client.HTTPConnection(server, timeout=20)
        if tunnel:
            connection.set_tunnel(tunnel)
        connection.request("GET", url)
        print(connection.getresponse().read().decode().strip())
    except OSError as error:
        print(error)
fetch(target, "/")
if proxy:
    fetch(proxy, f"http://{target}/")
    fetch(proxy, "/", tunnel=target)
`

// TestEgressAllowlisted is gate 6: the one destination works. Another host, a
// private address, a link-local one, a name that resolves to a private one, and
// another port fail, each logged with its reason.
func TestEgressAllowlisted(t *testing.T) {
	testimage.Tarball(t)
	mechanism.Prefetch(t)
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		cases := []struct {
			target, address, reason string
			lookedUp                bool
			decoy                   *sealed.Decoy
		}{
			{target: "api.example.test:80", address: "203.0.113.10", reason: "listed", lookedUp: true},
			{target: "other.test:80", address: "203.0.113.11", reason: "host_not_allowed"},
			{target: "deep.api.example.test:80", address: "203.0.113.12", reason: "host_not_allowed"},
			{target: "ports.example.test:8080", address: "203.0.113.13", reason: "port_not_allowed"},
			{target: "203.0.113.14:80", address: "203.0.113.14", reason: "ip_address"},
			{target: "10.0.0.5:80", address: "10.0.0.5", reason: "ip_address"},
			{target: sealed.LinkLocalAddress + ":8080", address: sealed.LinkLocalAddress, reason: "ip_address"},
			{target: "private.example.test:80", address: "192.168.1.5", reason: "private_address", lookedUp: true},
			{target: "link.example.test:80", address: sealed.LinkLocalAddress, reason: "link_local_address", lookedUp: true},
			{target: "loop.example.test:80", address: "127.0.0.1", reason: "loopback_address", lookedUp: true},
			{target: "own.example.test:80", address: sealed.HostAddress, reason: "own_address", lookedUp: true},
		}
		for i, c := range cases {
			host, port, _ := net.SplitHostPort(c.target)
			if host != c.address {
				network.DNS.Set(t, host, c.address)
			}
			cases[i].decoy = network.Decoy(t, net.JoinHostPort(c.address, port))
			if outside := probeOutside(t, fetchProbe, c.target); !strings.Contains(outside, cases[i].decoy.Canary) {
				t.Fatalf("from outside, the probe misses %s: %s", c.target, outside)
			}
		}

		_, node := startNode(t, product.Allowing(t, "*.example.test:80"))
		box := node.NewSandbox(t)
		for _, c := range cases {
			earlier := len(network.DNS.Queries())
			answers := string(box.Execute(t, product.Online("python3", "-c", fetchProbe, c.target)).Stdout)
			reached, told := strings.Count(answers, c.decoy.Canary), strings.Count(answers, c.reason)
			connections := c.decoy.Connections(t) - 1
			if want := map[bool][3]int{true: {2, 2, 0}, false: {0, 0, 2}}[c.reason == "listed"]; [3]int{reached, connections, told} != want {
				t.Errorf("%s was reached %d times, over %d connections:\n%s", c.target, reached, connections, answers)
			}
			lookups := slices.DeleteFunc(network.DNS.Queries()[earlier:], func(q sealed.Query) bool { return c.lookedUp && q.Type != "A" })
			if want := map[bool]int{true: 2}[c.lookedUp]; len(lookups) != want {
				t.Errorf("two connections to %s caused the look-ups %v", c.target, lookups)
			}
		}

		must(t, node.Stop())
		for _, c := range cases {
			host, port, _ := net.SplitHostPort(c.target)
			address, outcome := `""`, "refused"
			if c.lookedUp {
				address = c.address
			}
			if c.reason == "listed" {
				outcome = "allowed"
			}
			line := fmt.Sprintf("tenant=%s run=%s host=%s port=%s address=%s outcome=%s reason=%s\n", box.Handle.TenantID, box.Handle.RunID, host, port, address, outcome, c.reason)
			if got := strings.Count(node.Log(), line); got != 2 {
				t.Errorf("the log has this %d times, want 2: %s", got, line)
			}
		}
		if got := strings.Count(node.Log(), "\n") - strings.Count(node.Log(), "is for development"); got != 2*len(cases) {
			t.Errorf("the log has %d lines for %d decisions", got, 2*len(cases))
		}
	})
}
