//go:build linux

package egress

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/sealed"
)

func wantLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func lookups(network *sealed.Network, name string) int {
	return len(slices.DeleteFunc(network.DNS.Queries(), func(q sealed.Query) bool { return q.Name != name || q.Type != "A" }))
}

func TestDNSCannotLeadToAPrivateAddress(t *testing.T) {
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		public, private := network.Decoy(t, "203.0.113.10:80"), network.Decoy(t, "10.0.0.5:80")
		network.DNS.SetSequence(t, "rebind.example.test", []string{"203.0.113.10"}, []string{"10.0.0.5"})
		network.DNS.Set(t, "mixed.example.test", "203.0.113.10", "10.0.0.5")
		network.DNS.Set(t, "mixed6.example.test", "203.0.113.10", "fd00::5")
		network.DNS.Set(t, "denied.example.test", "203.0.113.200")
		node := startNode(t, product.Allowing(t, "*.example.test:80"), func(s *config.Settings) { s.Egress.DeniedAddresses = []string{"203.0.113.128/25"} })

		wantLines(t, lines(t, node.NewSandbox(t), `
for name in "rebind", "rebind", "mixed", "mixed6", "denied", "missing":
    print(get(f"http://{name}.example.test/"))`),
			public.Canary, "private_address", "private_address", "private_address", "denied_address", "lookup_failed")
		if public.Connections(t) != 1 || private.Connections(t) != 0 || lookups(network, "rebind.example.test") != 2 {
			t.Errorf("the public decoy had %d connections and the private one %d, after %v", public.Connections(t), private.Connections(t), network.DNS.Queries())
		}
	})
}

func TestADeadAddressIsPassedOver(t *testing.T) {
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		// The first has a route, and nothing on that port.
		network.Decoy(t, "203.0.113.10:81")
		second := network.Decoy(t, "203.0.113.11:80")
		network.DNS.Set(t, "two.example.test", "203.0.113.10", "203.0.113.11")
		network.DNS.Set(t, "dead.example.test", "203.0.113.10")
		box := startNode(t, product.Allowing(t, "*.example.test:80")).NewSandbox(t)
		wantLines(t, lines(t, box, `print(get("http://two.example.test/")); print(get("http://dead.example.test/"))`), second.Canary, "unreachable")
		if got := lookups(network, "two.example.test"); got != 1 {
			t.Errorf("the name was looked up %d times", got)
		}
	})
}

func TestATunnelCannotNameAnotherHost(t *testing.T) {
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		listener, received := network.Listen(t, "203.0.113.10:443"), make(chan int64, 4)
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				n, _ := io.CopyN(io.Discard, conn, 1)
				conn.Close()
				received <- n
			}
		}()
		network.DNS.Set(t, "api.example.test", "203.0.113.10")
		box := startNode(t, product.Allowing(t, "api.example.test:443")).NewSandbox(t)
		for _, test := range []struct {
			then     string
			refusal  egress.Reason
			received int64
		}{
			{`ssl.create_default_context().wrap_socket(s, server_hostname="api.example.test")`, "", 1},
			{`ssl.create_default_context().wrap_socket(s, server_hostname="other.test")`, egress.SNIMismatch, 0},
			{`s.sendall(b"GET / HTTP/1.1\r\nHost: other.test\r\n\r\n"); s.recv(1)`, egress.HostMismatch, 0},
			{`s.sendall(b"SSH-2.0-probe\r\n"); s.recv(1)`, egress.UnsupportedProtocol, 0},
		} {
			result := box.Execute(t, script("import ssl\ns, _ = tunnel('api.example.test:443')\n"+test.then))
			var refusal egress.Reason
			if len(result.EgressRefusals) > 0 {
				refusal = result.EgressRefusals[0].Reason
			}
			if got := <-received; got != test.received || refusal != test.refusal {
				t.Errorf("%s: the server got %d bytes, and the refusal is %q", test.then, got, refusal)
			}
		}
	})
}

func TestAParentProxyIsGivenOnlyTheAddress(t *testing.T) {
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		// Only the parent can reach the name's address: this host has no route there.
		network.DNS.Set(t, "api.example.test", "203.0.113.77")
		network.DNS.Set(t, "private.example.test", "10.0.0.5")
		server, parent, asked := network.Decoy(t, "127.0.0.1:8080"), network.Listen(t, "10.9.9.9:3128"), make(chan string, 4)
		go func() {
			for conn, err := parent.Accept(); err == nil; conn, err = parent.Accept() {
				go actAsParent(t, conn, server.Address, asked)
			}
		}()
		const source = `print(get("http://api.example.test/")); print(get("http://private.example.test/"))`
		allowing := product.Allowing(t, "*.example.test:80")
		wantLines(t, lines(t, startNode(t, allowing).NewSandbox(t), source), "unreachable", "private_address")

		node := startNode(t, allowing, func(s *config.Settings) { s.Egress.ParentProxy = "10.9.9.9:3128" })
		wantLines(t, lines(t, node.NewSandbox(t), source), server.Canary, "private_address")
		if request := <-asked; request != "CONNECT 203.0.113.77:80 203.0.113.77:80" || len(asked) > 0 {
			t.Errorf("the parent was asked %q, and %d more", request, len(asked))
		}
	})
}

func actAsParent(t *testing.T, client net.Conn, server string, asked chan<- string) {
	defer client.Close()
	request, readErr := http.ReadRequest(bufio.NewReader(client))
	onward, dialErr := net.Dial("tcp", server)
	if err := errors.Join(readErr, dialErr); err != nil {
		t.Error(err)
		return
	}
	defer onward.Close()
	asked <- strings.Join([]string{request.Method, request.RequestURI, request.Host}, " ")
	// The test reads the outcome from the sandbox.
	_, _ = io.WriteString(client, "HTTP/1.0 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(onward, client) }()
	_, _ = io.Copy(client, onward)
}

func TestOnlyTheOperatorSetsDestinations(t *testing.T) {
	sealed.Run(t, func(t *testing.T, network *sealed.Network) {
		decoy := network.Decoy(t, "203.0.113.10:80")
		network.DNS.Set(t, "a.example.test", "203.0.113.10")
		network.DNS.Set(t, "b.example.test", "203.0.113.10")
		node := startNode(t, product.Allowing(t, "*.example.test:80"))
		only := func(host string, port int) func(*sandbox.Spec) {
			return func(s *sandbox.Spec) { s.Egress.Destinations = []egress.Destination{{Host: host, Ports: []int{port}}} }
		}
		box := node.NewSandbox(t, only("a.example.test", 80))
		wantLines(t, lines(t, box, `print(get("http://a.example.test/")); print(get("http://b.example.test/"))`), decoy.Canary, "host_not_allowed")

		for host, port := range map[string]int{"other.test": 80, "a.example.test": 443, "*.a.example.test": 80} {
			spec := node.Spec(t)
			only(host, port)(&spec)
			if _, err := node.Provision(t.Context(), spec); !errors.Is(err, sandbox.ErrRejected) || !strings.Contains(err.Error(), host) {
				t.Errorf("a spec with %s:%d gave %v", host, port, err)
			}
		}
	})
}
