package images

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"time"
)

// newTransport returns a transport that gives up on a silent peer. A pull has no
// deadline as a whole, because a large image on a slow link takes hours.
func newTransport(silence time.Duration) *http.Transport {
	return &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: parallelFetches, DialContext: impatience(silence).dial}
}

// Dial is the dialer for a guard of pulls. Its connections give up on a silent peer.
func Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return impatience(maxSilence).dial(ctx, network, address)
}

type impatience time.Duration

func (i impatience) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: time.Duration(i)}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &impatientConn{Conn: conn, silence: time.Duration(i)}, nil
}

type impatientConn struct {
	net.Conn
	silence time.Duration
}

func (c *impatientConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.silence)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

// Write restarts the clock of the read that has waited on an idle connection.
func (c *impatientConn) Write(p []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(c.silence)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

var errPlainHTTP = errors.New("plain HTTP is only for loopback")

// encryptedOnly refuses plain HTTP beyond loopback. The library would fall back
// to it for a private address, and send the password in the clear.
type encryptedOnly struct {
	next http.RoundTripper
}

func (t encryptedOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	host := request.URL.Hostname()
	address, _ := netip.ParseAddr(host)
	if request.URL.Scheme == "https" || host == "localhost" || address.IsLoopback() {
		return t.next.RoundTrip(request)
	}
	if request.Body != nil {
		_ = request.Body.Close()
	}
	return nil, errPlainHTTP
}
