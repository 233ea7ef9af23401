package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strconv"
	"time"
)

// RoundTrip implements [http.RoundTripper]. Each request, and so each redirect
// that an [http.Client] follows, gets a decision and a connection of its own. If
// that is refused or fails, the error is an [*Error].
//
// The environment's proxy settings are ignored, and responses are not decompressed.
func (e *Evaluator) RoundTrip(request *http.Request) (*http.Response, error) {
	conn, d, refusal := e.connect(request.Context(), e.matchRequest(request))
	if refusal != nil {
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, refusal
	}
	return e.send(request, conn, d)
}

// matchRequest is [Evaluator.match] for a request's URL and Host.
func (e *Evaluator) matchRequest(request *http.Request) Decision {
	usualPort := map[string]int{"http": 80, "https": 443}[request.URL.Scheme]
	d := e.match(splitAuthority(request.URL.Host, usualPort))
	claimedHost, claimedPort := splitAuthority(cmp.Or(request.Host, request.URL.Host), d.Port)
	switch {
	case usualPort == 0:
		return d.because(Refused, UnsupportedProtocol)
	case d.Outcome != Allowed:
		return d
	case e.httpsOnly() && request.URL.Scheme != "https":
		return d.because(Refused, HTTPSOnly)
	// An opaque URL is sent as it is, and could name a host of its own.
	case !sameHost(claimedHost, d.Host) || claimedPort != d.Port || request.URL.Opaque != "":
		return d.because(Refused, HostMismatch)
	}
	return d
}

// checkedHost is the Host that the server is told: the name that was checked, not
// the client's spelling of it.
func checkedHost(request *http.Request, d Decision) string {
	if _, port := splitAuthority(cmp.Or(request.Host, request.URL.Host), 0); port != 0 {
		return d.Host + ":" + strconv.Itoa(port)
	}
	return d.Host
}

// send makes a request on a connection that the decision allowed, and closes that
// with the response's body.
func (e *Evaluator) send(request *http.Request, conn net.Conn, d Decision) (*http.Response, error) {
	handoff := make(chan net.Conn, 1)
	handoff <- conn
	close(handoff)
	checked := request.WithContext(context.WithValue(request.Context(), handoffKey{}, handoff))
	location := *request.URL
	location.Host = checkedHost(request, d)
	checked.URL, checked.Host = &location, ""

	response, err := e.transport.RoundTrip(checked)
	if err != nil {
		conn.Close()
		return nil, err
	}
	response.Request = request
	return response, nil
}

type handoffKey struct{}

// newTransport returns one that can't dial: it only takes the connection that
// comes with the request.
func newTransport(config *tls.Config) *http.Transport {
	if config != nil {
		config = config.Clone()
		config.ServerName, config.NextProtos = "", nil
	}
	return &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			if conn, ok := <-ctx.Value(handoffKey{}).(chan net.Conn); ok {
				return conn, nil
			}
			return nil, net.ErrClosed
		},
		TLSClientConfig:        config,
		DisableKeepAlives:      true,
		DisableCompression:     true,
		TLSHandshakeTimeout:    30 * time.Second,
		ResponseHeaderTimeout:  idleTimeout,
		MaxResponseHeaderBytes: maxResponseHeaderBytes,
	}
}
