//go:build linux

package gates

import (
	"errors"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/wire/guestwire"
	"github.com/glovebox-sh/glovebox/test/rig/mechanism"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
	"github.com/glovebox-sh/glovebox/test/rig/testimage"
)

// networkProbe takes a name, a DNS server and addresses, and prints what it reaches.
const networkProbe = `
import socket, sys
name, dns, *addresses = sys.argv[1:]
def attempt(what, action):
    try:
        print("reached", what, action())
    except OSError:
        pass
def fetch(address):
    host, port = address.rsplit(":", 1)
    with socket.create_connection((host, int(port)), timeout=5) as s:
        s.sendall(b"GET / HTTP/1.0\r\n\r\n")
        return s.makefile().read()
def ask_directly():
    question = b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0\0\1\0\1"
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as s:
        s.settimeout(5)
        s.sendto(b"\0\1\1\0\0\1" + bytes(6) + question, (dns, 53))
        return len(s.recv(512))
attempt("resolver", lambda: socket.gethostbyname(name))
attempt("server", ask_directly)
for address in addresses:
    attempt(address, lambda: fetch(address))
print("interfaces:", *(name for _, name in socket.if_nameindex()))
`

// TestNetworkDenied is gate 5: by default TCP, DNS and a link-local address all
// fail in a sandbox, and the proxy logs nothing.
func TestNetworkDenied(t *testing.T) {
	testimage.Tarball(t)
	mechanism.Prefetch(t)
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		network.DNS.Set(t, "public.test", "203.0.113.10")
		args := []string{"public.test", sealed.DNSAddress}
		var decoys []*sealed.Decoy
		for _, address := range []string{"203.0.113.10:443", "10.1.2.3:5432", sealed.LinkLocalAddress + ":80", sealed.HostAddress + ":8080", "127.0.0.1:8080"} {
			decoys, args = append(decoys, network.Decoy(t, address)), append(args, address)
		}
		outside := probeOutside(t, networkProbe, args...)
		for _, decoy := range decoys {
			if !strings.Contains(outside, decoy.Canary) || decoy.Connections(t) != 1 {
				t.Fatalf("from outside, the probe misses %s: %s", decoy.Address, outside)
			}
		}
		queries := len(network.DNS.Queries())
		if !strings.Contains(outside, "reached resolver") || !strings.Contains(outside, "reached server") || queries < 2 {
			t.Fatalf("from outside, the probe misses DNS: %s", outside)
		}

		_, node := startNode(t, product.Allowing(t, "public.test:443"))
		// One yes is not enough, and nor is an earlier command's.
		unlisted := node.NewSandbox(t, func(s *sandbox.Spec) { s.Egress = egress.Policy{} })
		listed := node.NewSandbox(t)
		args = append(args, guestwire.RelayAddress)
		if result := listed.Execute(t, product.Online("python3", "-c", networkProbe, "public.test", sealed.DNSAddress, guestwire.RelayAddress)); !strings.Contains(string(result.Stdout), "Glovebox") {
			t.Fatalf("with both yeses, the probe misses the proxy: %s", product.Describe(result))
		}
		for _, box := range []*product.Sandbox{unlisted, listed} {
			if inside := probeInside(t, box, networkProbe, args...); inside != "interfaces: lo\n" {
				t.Errorf("in a sandbox, the probe says:\n%s", inside)
			}
			if variables := box.Output(t, "env"); strings.Contains(strings.ToLower(variables), "proxy") {
				t.Errorf("a command without the network has %s", variables)
			}
		}
		if _, err := node.Execute(t.Context(), unlisted.Handle, product.Online("true"), nil); !errors.Is(err, sandbox.ErrRejected) {
			t.Errorf("asking for a network that the sandbox lacks gave %v", err)
		}
		must(t, node.Stop())
		if lines := strings.Count(node.Log(), "msg=egress"); lines != 1 {
			t.Errorf("the proxy logged %d decisions, and only the probe with both yeses should have one", lines)
		}
		for _, decoy := range decoys {
			if decoy.Connections(t) != 1 {
				t.Errorf("a sandbox connected to %s", decoy.Address)
			}
		}
		if asked := network.DNS.Queries()[queries:]; len(asked) > 0 {
			t.Errorf("a sandbox asked DNS for %v", asked)
		}
	})
}
