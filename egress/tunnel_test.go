package egress

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const deniedAlert = "\x15\x03\x03\x00\x02\x02\x31"

// clientHello returns a real client's first record. An empty name leaves out SNI.
func clientHello(t testing.TB, name string) string {
	t.Helper()
	conn := pipeTo(func(conn net.Conn) {
		_ = tls.Client(conn, &tls.Config{ServerName: name, InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}).Handshake()
	})
	defer conn.Close()
	record := make([]byte, 16<<10)
	n, err := conn.Read(record)
	check(t, err)
	return string(record[:n])
}

// fragment gives each byte of a hello a record of its own.
func fragment(hello string) string {
	var records []byte
	for _, b := range []byte(hello[5:]) {
		records = append(records, hello[0], hello[1], hello[2], 0, 1, b)
	}
	return string(records)
}

func TestTunnelPassesOnItsOwnHello(t *testing.T) {
	for name, hello := range map[string]string{
		"whole":      clientHello(t, listedHost),
		"upper case": clientHello(t, "API.example.com"),
		"fragmented": fragment(clientHello(t, listedHost)),
	} {
		inBubble(t, name, func(t *testing.T) {
			heard := make(chan string, 1)
			w := &world{serve: recording(heard)}
			c := call(t, w.evaluator(t))
			// A client need not wait for the tunnel before it speaks.
			equal(t, "status", c.ask(connectRequest("api.example.com.:443")+hello+"more").StatusCode, http.StatusOK)
			equal(t, "what the server heard", <-heard, hello+"more")
			w.wantReasons(t, Listed)
		})
	}
}

func TestTunnelRefusesBeforeTheServerHearsAnything(t *testing.T) {
	const host, forbidden = "ask.example.org", "HTTP/1.1 403 "
	for name, test := range map[string]struct {
		sent, answer string
		reason       Reason
	}{
		"another name":         {clientHello(t, "other.example.net"), deniedAlert, SNIMismatch},
		"another listed name":  {clientHello(t, listedHost), deniedAlert, SNIMismatch},
		"another, fragmented":  {fragment(clientHello(t, listedHost)), deniedAlert, SNIMismatch},
		"no name":              {clientHello(t, ""), deniedAlert, SNIMismatch},
		"equal only by IDNA":   {clientHello(t, "ａsk.example.org"), deniedAlert, SNIMismatch},
		"equal only by fold":   {clientHello(t, "a\u017f\u212a.example.org"), deniedAlert, SNIMismatch},
		"not a hello":          {"\x16\x03\x01\x00\x04\x02\x00\x00\x00", deniedAlert, UnsupportedProtocol},
		"an endless hello":     {fragment("\x16\x03\x01\x00\x00\x01\x00\xff\xff" + strings.Repeat("a", 1<<15)), deniedAlert, UnsupportedProtocol},
		"silence":              {"", "", UnsupportedProtocol},
		"SSH":                  {"SSH-2.0-OpenSSH\r\n", forbidden, UnsupportedProtocol},
		"HTTP/2":               {"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", forbidden, UnsupportedProtocol},
		"a tunnel inside":      {connectRequest(host + ":443"), forbidden, UnsupportedProtocol},
		"an https URL":         {"GET https://" + host + "/ HTTP/1.1\r\n\r\n", forbidden, UnsupportedProtocol},
		"another Host":         {"GET / HTTP/1.1\r\nHost: api.example.com\r\n\r\n", forbidden, HostMismatch},
		"another port in Host": {"GET / HTTP/1.1\r\nHost: " + host + ":80\r\n\r\n", forbidden, HostMismatch},
		"another host's URL":   {"GET http://api.example.com:443/ HTTP/1.1\r\n\r\n", forbidden, HostMismatch},
		"another port's URL":   {"GET http://" + host + "/ HTTP/1.1\r\n\r\n", forbidden, HostMismatch},
		"an opaque URL":        {"GET http:other.example.net HTTP/1.1\r\n\r\n", forbidden, HostMismatch},
	} {
		inBubble(t, name, func(t *testing.T) {
			heard := make(chan string, 1)
			w := &world{serve: recording(heard)}
			c := call(t, w.evaluator(t)).tunnel(host + ":443")
			go say(c, test.sent)
			if got := drain(c); !strings.HasPrefix(got, test.answer) {
				t.Errorf("got the answer %q, want %q", got, test.answer)
			}
			c.wantEnded()
			equal(t, "what the server heard", <-heard, "")
			w.wantReasons(t, Listed, test.reason)
		})
	}
}

func TestTunnelChecksEveryPlainRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{serve: replying(okResponse)}
		c := call(t, w.evaluator(t)).tunnel(listedHost + ":8080")
		for range 2 {
			wantOK(t, c.ask("GET / HTTP/1.1\r\nHost: api.example.com:8080\r\n\r\n"))
		}
		wantAnswer(t, c.ask("GET / HTTP/1.1\r\nHost: a.example.org\r\n\r\n"), http.StatusForbidden, HostMismatch)
		w.wantTraffic(t, []string{listedHost, listedHost}, []string{publicAddress + ":8080", publicAddress + ":8080"})
		w.wantReasons(t, Listed, Listed, HostMismatch)
	})
}

// halfCloser reports CloseWrite, which an in-memory pipe lacks.
type halfCloser struct {
	net.Conn
	closed chan struct{}
}

func (h halfCloser) CloseWrite() error {
	close(h.closed)
	return nil
}

func TestTunnelAnswersAClientThatHasFinishedSending(t *testing.T) {
	hello := clientHello(t, listedHost)
	for name, parent := range map[string]string{"direct": "", "by a parent": testParent} {
		inBubble(t, name, func(t *testing.T) {
			closed := make(chan struct{})
			w := new(world).connecting(func() net.Conn {
				return halfCloser{pipeTo(func(conn net.Conn) {
					if parent != "" {
						_, _ = peekHeader(bufio.NewReader(conn))
						say(conn, "HTTP/1.1 200 OK\r\n\r\n")
					}
					drain(io.LimitReader(conn, int64(len(hello))))
					<-closed
					time.Sleep(farewellTimeout - time.Second)
					say(conn, "goodbye")
				}), closed}
			})
			options := w.options()
			options.ParentProxy = parent
			got := serveText(t, mustNew(t, testPolicy, options), connectRequest(listedHost+":443")+hello)
			equal(t, "answer", got, "HTTP/1.1 200 Connection established\r\n\r\ngoodbye")
		})
	}
}
