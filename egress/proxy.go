package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// What one evaluator allows the clients of its proxy, together.
const (
	maxConnections = 128
	maxHeaderBytes = 32 << 10
	// Past this rate a request waits, which also bounds the log.
	requestsPerSecond = 200
	requestBurst      = 1000
)

// reasonHeader tells a client why the proxy, and not the server, has answered.
// It is removed from servers' responses.
const reasonHeader = "Glovebox-Egress-Reason"

// ServeProxy is an HTTP proxy for one client's connection, which it closes. It
// returns when the client has finished or ctx ends. Closing conn must end a Read
// or Write that is under way.
//
// It takes CONNECT and plain HTTP. A tunnel must carry TLS whose server name is
// the tunnel's host, or HTTP whose Host is. A refusal is a 403, or a TLS alert,
// and names its [Reason] in the header Glovebox-Egress-Reason.
//
// An evaluator serves 128 connections at once, and 200 requests a second after
// the first 1,000. A header may be 32 KiB. A connection that is idle for 10
// minutes is closed, or for 5 seconds once its client has stopped sending. One
// that is over the cap waits its turn to be refused, so a caller must bound how
// many it accepts.
func (e *Evaluator) ServeProxy(ctx context.Context, conn io.ReadWriteCloser) {
	c := newClient(ctx, conn)
	defer c.close()
	if e.connections.Add(1) > maxConnections {
		e.connections.Add(-1)
		if e.requests.Wait(c.ctx) == nil {
			c.refuse(e.reject(c.ctx, e.unaddressed(TooManyConnections), nil))
		}
		return
	}
	defer e.connections.Add(-1)
	for {
		request, ok := e.nextRequest(c, e.unaddressed(MalformedRequest))
		switch {
		case !ok:
			return
		case request.Method == http.MethodConnect:
			e.tunnel(c, request)
			return
		case !e.proxyPlain(c, request):
			return
		}
	}
}

// unaddressed refuses a client that has named no host.
func (e *Evaluator) unaddressed(reason Reason) Decision {
	return Decision{Outcome: Refused, Reason: reason, Purpose: e.purpose}
}

// nextRequest returns false once the client has gone or been refused.
func (e *Evaluator) nextRequest(c *client, ifMalformed Decision) (*http.Request, bool) {
	if _, err := c.input.Peek(1); err != nil || e.requests.Wait(c.ctx) != nil {
		return nil, false
	}
	request, err := readRequest(c.input)
	if errors.Is(err, errHeaderTooLarge) {
		ifMalformed.Reason = HeaderTooLarge
	}
	if err != nil && c.ctx.Err() == nil {
		c.refuse(e.reject(c.ctx, ifMalformed, nil))
	}
	return request, err == nil
}

// proxyPlain serves a request for an absolute URL, and reports whether another may follow.
func (e *Evaluator) proxyPlain(c *client, request *http.Request) bool {
	d := e.matchRequest(request)
	switch {
	case !request.URL.IsAbs():
		d = e.unaddressed(MalformedRequest)
	case d.Outcome != Allowed:
	case e.httpsOnly():
		d = d.because(Refused, HTTPSOnly)
	case request.URL.Scheme != "http":
		// The proxy never speaks TLS for a client.
		d = d.because(Refused, UnsupportedProtocol)
	}
	server, d, refusal := e.connect(c.ctx, d)
	if refusal != nil {
		c.refuse(refusal)
		return false
	}
	return e.forward(c, request, server, d)
}

// refuse answers a request in the server's place.
func (c *client) refuse(refusal *Error) {
	d, status := refusal.Decision, http.StatusForbidden
	switch {
	case d.Outcome == Failed:
		status = http.StatusBadGateway
	case d.Reason == MalformedRequest:
		status = http.StatusBadRequest
	case d.Reason == HeaderTooLarge:
		status = http.StatusRequestHeaderFieldsTooLarge
	case d.Reason == TooManyConnections:
		status = http.StatusTooManyRequests
	}
	c.answer(status, d.label(), d.String())
}

// answer puts the reason in the status line too, since that is all that most
// tools show of a failed CONNECT.
func (c *client) answer(status int, reason, text string) {
	c.setPatience(farewellTimeout)
	body := "Glovebox " + text + "\n"
	// A client that has gone needs no answer.
	_, _ = fmt.Fprintf(c, "HTTP/1.1 %d %s (Glovebox: %s)\r\n%s: %[3]s\r\nContent-Type: text/plain; charset=utf-8\r\n"+
		"X-Content-Type-Options: nosniff\r\nContent-Length: %[5]d\r\nConnection: close\r\n\r\n%s",
		status, http.StatusText(status), reason, reasonHeader, len(body), body)
}

const (
	// idleTimeout is long because a model's API may think for minutes in silence.
	idleTimeout = 10 * time.Minute
	// farewellTimeout replaces it once a client has stopped sending. That may
	// mean that it awaits the rest of an answer, or that it has gone.
	farewellTimeout = 5 * time.Second
)
