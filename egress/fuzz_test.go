package egress

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
)

func FuzzHost(f *testing.F) {
	for _, seed := range []string{listedHost, "Bücher.example.org.", "*.example.org", "xn--a-.com", "0x7f.1", "１２７。１", "[::1]", "a\u00ad.b\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, host string) {
		if destination, err := ParseDestination(host + ":443"); err == nil && !allowing(host, 443).Covers(destination) {
			t.Errorf("%q doesn't cover itself, as %v", host, destination)
		}
		name, err := canonicalHost(host)
		if err != nil {
			return
		}
		if again, err := canonicalHost(strings.ToUpper(name) + "."); err != nil || again != name {
			t.Errorf("%q became %q, and then %q, %v", host, name, again, err)
		}
		labels := strings.Split(name, ".")
		foreign := strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.")
		numeric := strings.Trim(labels[len(labels)-1], "0123456789") == ""
		if len(name) > 253 || foreign != "" || numeric || slices.Contains(labels, "") {
			t.Errorf("%q became %q, which is not a name", host, name)
		}
	})
}

// FuzzProxy holds whatever a client sends to three rules: only listed names are
// looked up, only a public address and a listed port are dialled, and a server
// hears of no host but its own.
func FuzzProxy(f *testing.F) {
	for _, seed := range []string{
		getRequest + getRequest,
		websocketRequest,
		postStart + "Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nA: b\r\n\r\n" + getRequest,
		connectRequest(listedHost+":443") + clientHello(f, listedHost),
		connectRequest(listedHost+":80") + "GET / HTTP/1.1\r\nHost: api.example.com\r\n\r\nGET / HTTP/1.1\r\nHost: other\r\n\r\n",
		connectRequest("a.example.org:443"),
		connectRequest("[::1]:443"),
		"GET http://api.example.com@a.b.example.org:80/ HTTP/1.0\n\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, sent string) {
		synctest.Test(t, func(t *testing.T) {
			var servers sync.WaitGroup
			w := (&world{answer: func(name string) []netip.Addr {
				if name == listedHost {
					return addresses(publicAddress)
				}
				if _, parent, _ := strings.Cut(name, "."); parent != "example.org" {
					t.Errorf("looked up %q", name)
				}
				return addresses("203.0.113.8", "10.0.0.1")
			}}).connecting(func() net.Conn {
				near, far := net.Pipe()
				servers.Go(func() { hearOneHost(t, far) })
				return near
			})
			serveText(t, w.evaluator(t), sent)
			servers.Wait()
			for _, dialled := range w.dials {
				if !slices.Contains([]string{"203.0.113.7:80", "203.0.113.7:443", "203.0.113.7:8080"}, dialled) {
					t.Errorf("dialled %s", dialled)
				}
			}
		})
	})
}

// hearOneHost is a server that expects one hello or one request, for listedHost.
func hearOneHost(t *testing.T, conn net.Conn) {
	defer conn.Close()
	input := bufio.NewReader(conn)
	first, err := input.Peek(1)
	if err != nil {
		return
	}
	if first[0] == handshakeRecord {
		name, _ := serverName(input)
		equal(t, "SNI", strings.ToLower(name), listedHost)
		return
	}
	request, err := http.ReadRequest(input)
	if err != nil {
		t.Errorf("the server was sent no valid request: %v", err)
		return
	}
	host, _, _ := strings.Cut(request.Host, ":")
	equal(t, "Host", host, listedHost)
	if _, err := io.Copy(io.Discard, request.Body); err == nil {
		say(conn, okResponse)
		equal(t, "what followed the request", drain(input), "")
	}
}
