package egress

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// helloTimeout is how long a tunnel waits for its client to speak.
const helloTimeout = 30 * time.Second

// handshakeRecord is the first byte of TLS, and of no HTTP request.
const handshakeRecord = 22

// tunnel serves CONNECT. One address may serve many names, so nothing reaches
// the server until the client has said which it wants.
func (e *Evaluator) tunnel(c *client, request *http.Request) {
	server, d, refusal := e.connect(c.ctx, e.match(splitAuthority(request.RequestURI, 0)))
	if refusal != nil {
		c.refuse(refusal)
		return
	}
	c.closeAtEnd(server)
	if _, err := io.WriteString(c, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		return
	}
	silence := time.AfterFunc(helloTimeout, c.end)
	first, err := c.input.Peek(1)
	switch spoke := silence.Stop(); {
	case !spoke:
		// It is waiting for the server to speak first, as in SMTP.
		e.record(c.ctx, d.because(Refused, UnsupportedProtocol), nil)
	case err != nil:
	case first[0] == handshakeRecord:
		e.tunnelTLS(c, server, d)
	case e.httpsOnly():
		c.refuse(e.reject(c.ctx, d.because(Refused, HTTPSOnly), nil))
	default:
		e.tunnelHTTP(c, server, d)
	}
}

func (e *Evaluator) tunnelTLS(c *client, server net.Conn, d Decision) {
	var hello bytes.Buffer
	name, isHello := serverName(io.TeeReader(c.input, &hello))
	// The server gets the hello as it is, so only case may differ. Equal lengths
	// rule out the letters beyond ASCII that fold to s and k.
	if len(name) == len(d.Host) && strings.EqualFold(name, d.Host) {
		if _, err := hello.WriteTo(server); err == nil {
			c.splice(server)
		}
		return
	}
	if c.ctx.Err() != nil {
		return
	}
	if d = d.because(Refused, SNIMismatch); !isHello {
		d.Reason = UnsupportedProtocol
	}
	e.record(c.ctx, d, nil)
	const alertRecord, fatal, accessDenied = 21, 2, 49
	c.setPatience(farewellTimeout)
	_, _ = c.Write([]byte{alertRecord, 3, 3, 0, 2, fatal, accessDenied}) // A client that has gone needs no answer.
}

// maxHelloBytes holds the largest hello, in records of any sensible size.
const maxHelloBytes = 80 << 10

// serverName has the TLS library read a ClientHello, and stops it there.
func serverName(input io.Reader) (name string, isHello bool) {
	config := &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		name, isHello = hello.ServerName, true
		return nil, errors.ErrUnsupported
	}}
	_ = tls.Server(eavesdropper{input: io.LimitReader(input, maxHelloBytes)}, config).Handshake() // It always fails.
	return name, isHello
}

// eavesdropper is as much of a connection as reading a hello needs.
type eavesdropper struct {
	net.Conn
	input io.Reader
}

func (e eavesdropper) Read(p []byte) (int, error)  { return e.input.Read(p) }
func (e eavesdropper) Write(p []byte) (int, error) { return len(p), nil }

// tunnelHTTP serves clients, such as Node's fetch, that tunnel even plain HTTP.
func (e *Evaluator) tunnelHTTP(c *client, server net.Conn, tunnel Decision) {
	for d := tunnel; ; server = nil {
		request, ok := e.nextRequest(c, tunnel.because(Refused, UnsupportedProtocol))
		if !ok {
			return
		}
		if request.URL.Host == "" {
			request.URL.Scheme, request.URL.Host = "http", net.JoinHostPort(tunnel.Host, strconv.Itoa(tunnel.Port))
		}
		var refusal *Error
		switch asked := e.matchRequest(request); {
		case request.Method == http.MethodConnect || request.URL.Scheme != "http":
			refusal = e.reject(c.ctx, tunnel.because(Refused, UnsupportedProtocol), nil)
		case asked.Outcome != Allowed || asked.Host != tunnel.Host || asked.Port != tunnel.Port:
			refusal = e.reject(c.ctx, tunnel.because(Refused, HostMismatch), nil)
		case server == nil:
			server, d, refusal = e.connect(c.ctx, asked)
		}
		if refusal != nil {
			c.refuse(refusal)
			return
		}
		if !e.forward(c, request, server, d) {
			return
		}
	}
}
