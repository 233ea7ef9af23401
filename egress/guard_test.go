package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestGuardChecksEveryRedirect(t *testing.T) {
	for location, want := range map[string]Reason{
		"http://other.example.net/":  HostNotAllowed,
		"http://api.example.com:22/": PortNotAllowed,
		"http://10.0.0.1/":           IPAddress,
		"http://inner.example.org/":  PrivateAddress,
		"ftp://api.example.com:80/":  UnsupportedProtocol,
	} {
		w := &world{serve: replying("HTTP/1.1 302 Found\r\nLocation: " + location + "\r\n\r\n")}
		w.answer = func(name string) []netip.Addr {
			if name == listedHost {
				return addresses(publicAddress)
			}
			return addresses("10.0.0.1")
		}
		_, err := get(t.Context(), w.evaluator(t), "http://"+listedHost)
		wantError(t, err, Refused, want)
		w.wantReasons(t, Listed, want)
		equal(t, "dials", w.dials, []string{publicAddress + ":80"})
	}
}

func TestGuardRefusesASecondHostAndClosesTheBody(t *testing.T) {
	for _, request := range []*http.Request{
		{URL: &url.URL{Scheme: "http", Host: listedHost}, Host: "a.example.org"},
		{URL: &url.URL{Scheme: "http", Host: listedHost, Opaque: "//other.example.net/"}},
	} {
		w := new(world)
		body, source := io.Pipe()
		request.Body = body
		_, err := w.evaluator(t).RoundTrip(request)
		wantError(t, err, Refused, HostMismatch)
		w.wantTraffic(t, nil, nil)
		_, err = source.Write(nil)
		equal(t, "the body is closed", errors.Is(err, io.ErrClosedPipe), true)
	}
}

func TestGuardEndsWithItsContext(t *testing.T) {
	for _, scheme := range []string{"http", "https"} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			// A server that is left connected fails the bubble.
			w := &world{serve: func(conn net.Conn) { drain(conn) }}
			_, err := get(ctx, w.evaluator(t), scheme+"://"+listedHost)
			mentions(t, err, context.DeadlineExceeded.Error())
		})
	}
}

// TestHTTPS uses real sockets and real TLS, on loopback.
func TestHTTPS(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		say(w, r.TLS.ServerName+" "+r.Host+" "+drain(r.Body))
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	trust := server.Client().Transport.(*http.Transport).TLSClientConfig

	options := (&world{connect: func(context.Context, string) (net.Conn, error) {
		return net.Dial("tcp", server.Listener.Addr().String())
	}}).options()
	options.TLS = &tls.Config{RootCAs: trust.RootCAs, ServerName: "other.example.com"}
	public, err := NewPublicHTTPS(BrowserResources, options)
	check(t, err)

	for _, e := range []*Evaluator{mustNew(t, testPolicy, options), public} {
		body, err := get(t.Context(), e, "https://API.example.com./")
		check(t, err)
		equal(t, "what the server saw", body, "api.example.com api.example.com ")

		_, err = get(t.Context(), e, "https://a.example.org/")
		mentions(t, err, "certificate", "not a.example.org")

		upload := strings.Repeat("x", 1<<20)
		response, err := (&http.Client{Transport: &http.Transport{
			Proxy:           http.ProxyURL(&url.URL{Host: "proxy"}),
			DialContext:     func(context.Context, string, string) (net.Conn, error) { return call(t, e), nil },
			TLSClientConfig: trust,
		}}).Post("https://api.example.com/", "text/plain", strings.NewReader(upload))
		check(t, err)
		equal(t, "the upload came back whole", drain(response.Body) == "api.example.com api.example.com "+upload, true)
		response.Body.Close()
	}
}
