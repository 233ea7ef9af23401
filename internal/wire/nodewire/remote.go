package nodewire

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// A node that is a service of its own talks HTTP/2 over TLS. Its certificate
// proves it to control, and a [Credential] proves control to it.

const (
	// connectTimeout covers the dial and the handshake.
	connectTimeout = 5 * time.Second
	// A peer that has been silent for pingAfter is pinged, and has pingTimeout to answer.
	pingAfter   = 5 * time.Second
	pingTimeout = 10 * time.Second
	// idleTimeout is the client's. The server's is longer, so that its close
	// never crosses a new call.
	idleTimeout    = 90 * time.Second
	maxHeaderBytes = 16 << 10
)

// healthPath answers anyone, for a cluster's probes.
const healthPath = "/health/live"

func onlyHTTP2() *http.Protocols {
	var protocols http.Protocols
	protocols.SetHTTP2(true)
	return &protocols
}

func remoteHTTP2() *http.HTTP2Config {
	config := separateWindows()
	config.SendPingTimeout, config.PingTimeout, config.WriteByteTimeout = pingAfter, pingTimeout, pingAfter+pingTimeout
	// Control opens another connection before stalled calls could fill this one.
	config.MaxConcurrentStreams = windowsPerConnection - 1
	return config
}

// ServeTLS serves a node to callers with the credential, until ctx ends. It then
// calls shutdown, and lets the calls that this ends deliver their results.
func ServeTLS(ctx context.Context, listener net.Listener, config *tls.Config, credential Credential, node sandbox.Node, shutdown func() error, log *slog.Logger) error {
	defer listener.Close()
	procedures := NewHandler(node)
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			switch {
			case request.Method == http.MethodGet && request.URL.Path == healthPath:
				w.WriteHeader(http.StatusNoContent)
			case credential.admits(request, nodeAudience):
				procedures.ServeHTTP(w, request)
			default:
				refuseStranger(w)
			}
		}),
		TLSConfig: config.Clone(), Protocols: onlyHTTP2(), HTTP2: remoteHTTP2(),
		ReadHeaderTimeout: connectTimeout, IdleTimeout: 2 * idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	return serveUntil(ctx, server, func() error { return server.ServeTLS(listener, "", "") }, shutdown)
}

// DialTLS returns a client of the node at an https URL, which connects whenever
// a call needs it to. A failure to connect, like a refused credential, is a
// definite refusal: [sandbox.ErrUnavailable], but not [sandbox.ErrNoAnswer].
func DialTLS(url string, config *tls.Config, credential Credential) (client *Client, closeIdle func()) {
	dialer := &tls.Dialer{NetDialer: &net.Dialer{Timeout: connectTimeout}, Config: cmp.Or(config.Clone(), new(tls.Config))}
	dialer.Config.NextProtos = []string{"h2"}
	transport := &http.Transport{
		Protocols: onlyHTTP2(), HTTP2: remoteHTTP2(), IdleConnTimeout: idleTimeout, DisableCompression: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return nil, refusal("the node's url is not https; correct it")
		},
		// The transport dials only for a call that no node has begun to process.
		DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, refusal(explainDial(err))
			}
			return conn, nil
		},
	}
	return NewClient(remoteClient{transport, credential.authorization(nodeAudience)}, strings.TrimRight(url, "/")), transport.CloseIdleConnections
}

// remoteClient presents control's token, and follows no redirect.
type remoteClient struct {
	transport     *http.Transport
	authorization string
}

func (c remoteClient) Do(request *http.Request) (*http.Response, error) {
	request.Header.Set("Authorization", c.authorization)
	response, err := c.transport.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		response.Body.Close()
		return nil, refusal("the node refused control's credential; put the same text in the credential_file of both")
	}
	return response, err
}

// refusal is the error of a call that had no effect, in the form of the node's own.
func refusal(message string) error { return encodeError(sandbox.ErrUnavailable.Errorf("%s", message)) }

// explainDial names no address, as the message crosses the port.
func explainDial(err error) string {
	switch {
	case has[x509.HostnameError](err):
		return "the node's certificate is for another name; issue one for the host in its url"
	case has[x509.CertificateInvalidError](err):
		return "the node's certificate has expired, or is not valid for a server; renew it, and check the clocks"
	case has[*tls.CertificateVerificationError](err):
		return "the node's certificate is not trusted; name its authority in ca_file"
	case has[tls.RecordHeaderError](err):
		return "what answers at the node's url does not speak TLS; check the port"
	case has[*net.DNSError](err):
		return "the node's host name does not resolve; check its url"
	default:
		return "can't connect to the node (" + sandbox.Cause(err) + "); check that it is running, and its url"
	}
}

func has[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
