package egress

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestProxyRefusesABadRequest(t *testing.T) {
	const start = "GET http://api.example.com/ HTTP/1.1\r\n"
	for _, test := range []struct {
		status   int
		reason   Reason
		requests []string
	}{
		{http.StatusForbidden, HostMismatch, []string{
			start + "Host: a.example.org\r\n\r\n",
			start + "Host: api.example.com:8080\r\n\r\n",
			start + "Host: api.example.com@other.example.net\r\n\r\n",
			start + "Host: api.example.com\r\n other.example.net\r\n\r\n",
		}},
		{http.StatusForbidden, HostNotAllowed, []string{
			"GET http://api.example.com@other.example.net/ HTTP/1.1\r\nHost: api.example.com\r\n\r\n",
			"CONNECT other.example.net:443 HTTP/1.1\r\nHost: api.example.com:443\r\n\r\n",
		}},
		{http.StatusForbidden, BadHost, []string{
			connectRequest(listedHost), connectRequest(listedHost + ":65979"), connectRequest(listedHost + ":443/"), connectRequest("a@api.example.com:443"),
		}},
		{http.StatusForbidden, UnsupportedProtocol, []string{
			"GET https://api.example.com/ HTTP/1.1\r\n\r\n", "GET ftp://api.example.com:80/ HTTP/1.1\r\n\r\n",
		}},
		{http.StatusBadRequest, MalformedRequest, []string{
			"\x05\x01\x00", "hello\n", "GET / HTTP/1.1\r\nHost: api.example.com\r\n\r\n",
			"GET http://api.example.com/HTTP/1.1 HTTP/2.0\r\n\r\n",
			start + "Host: api.example.com\r\nHost: other.example.net\r\n\r\n",
			start + "Host : other.example.net\r\n\r\n",
			start + "A: 1\rHost: other.example.net\r\n\r\n",
			start + "Content-Length: 1\r\nContent-Length: 2\r\n\r\n",
			start + "Content-Length: +1\r\n\r\n",
			start + "Transfer-Encoding: gzip, chunked\r\n\r\n",
		}},
	} {
		for _, request := range test.requests {
			inBubble(t, request, func(t *testing.T) {
				w := new(world)
				c := call(t, w.evaluator(t))
				response := c.ask(request)
				wantAnswer(t, response, test.status, test.reason)
				if body := drain(response.Body); !strings.Contains(body, explanations[test.reason]) || !strings.Contains(response.Status, string(test.reason)) {
					t.Errorf("%q with %q doesn't say why", response.Status, body)
				}
				c.wantEnded()
				w.wantTraffic(t, nil, nil)
				w.wantReasons(t, test.reason)
			})
		}
	}
}

func TestHeaderCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ofSize := func(size int) string {
			return postStart + "A: " + strings.Repeat("a", size-len(postStart+"A: \r\n\r\n")) + "\r\n\r\n"
		}
		c := call(t, (&world{serve: replying(okResponse)}).evaluator(t))
		wantOK(t, c.ask(getRequest))
		wantOK(t, c.ask(ofSize(maxHeaderBytes)))
		wantAnswer(t, c.ask(ofSize(maxHeaderBytes+1)), http.StatusRequestHeaderFieldsTooLarge, HeaderTooLarge)
	})
}

func TestHeaderMayArriveAByteAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := call(t, (&world{serve: replying(okResponse)}).evaluator(t))
		for _, b := range getRequest {
			say(c, string(b))
		}
		wantOK(t, c.response(http.MethodGet))
	})
}

func TestConnectionCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{serve: replying(okResponse)}
		e := w.evaluator(t)
		var last *caller
		for range maxConnections {
			last = call(t, e)
			wantOK(t, last.ask(getRequest))
		}
		wantAnswer(t, call(t, e).ask(getRequest), http.StatusTooManyRequests, TooManyConnections)
		wantOK(t, call(t, w.evaluator(t)).ask(getRequest))

		last.Close()
		last.wantEnded()
		wantOK(t, call(t, e).ask(getRequest))
		wantAnswer(t, call(t, e).ask(getRequest), http.StatusTooManyRequests, TooManyConnections)
	})
}

func TestRateCapBoundsTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, start := new(world), time.Now()
		e := w.evaluator(t)
		for range requestBurst + requestsPerSecond {
			serveText(t, e, connectRequest("other.example.net:443"))
		}
		equal(t, "time on the false clock", time.Since(start).Round(time.Millisecond), time.Second)
		w.wantReasons(t, slices.Repeat([]Reason{HostNotAllowed}, requestBurst+requestsPerSecond)...)
	})
}

// stalls each leave the proxy waiting for something different.
func stalls(t *testing.T) map[string]string {
	return map[string]string{
		"no request":     "",
		"half a header":  postStart,
		"half a body":    postStart + "Content-Length: 9\r\n\r\nhi",
		"no response":    getRequest,
		"half a hello":   connectRequest(listedHost+":443") + clientHello(t, listedHost)[:20],
		"a quiet tunnel": connectRequest(listedHost+":443") + clientHello(t, listedHost),
	}
}

func TestStalledConnectionEnds(t *testing.T) {
	for stall, sent := range stalls(t) {
		for cause, end := range map[string]func(*testing.T, *caller, context.CancelFunc){
			"cancelled": func(_ *testing.T, _ *caller, cancel context.CancelFunc) { cancel() },
			"hung up": func(_ *testing.T, c *caller, _ context.CancelFunc) {
				c.Close()
				time.Sleep(farewellTimeout)
			},
			"idle": func(t *testing.T, c *caller, _ context.CancelFunc) {
				time.Sleep(idleTimeout - time.Second)
				equal(t, "ended early", c.ended(), false)
				time.Sleep(time.Second)
			},
		} {
			inBubble(t, stall+", "+cause, func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				// A server that is left connected fails the bubble.
				c := callContext(ctx, t, (&world{serve: func(conn net.Conn) { drain(conn) }}).evaluator(t))
				go drain(c)
				say(c, sent)
				equal(t, "ended early", c.ended(), false)
				end(t, c, cancel)
				equal(t, "ended", c.ended(), true)
			})
		}
	}
}

func TestTrafficEitherWayIsNotIdleness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pause = idleTimeout - time.Second
		c := call(t, (&world{serve: func(conn net.Conn) {
			replying(strings.TrimSuffix(okResponse, "ok"))(conn)
			for _, b := range "ok" {
				time.Sleep(pause)
				say(conn, string(b))
			}
		}}).evaluator(t))
		for _, part := range []string{postStart + "Content-Length: 2\r\n\r\n", "h", "i"} {
			time.Sleep(pause)
			say(c, part)
		}
		wantOK(t, c.response(http.MethodPost))
	})
}

func TestCancellingEndsALookupOrADial(t *testing.T) {
	for name, stall := range map[string]func(*Options){
		"lookup": func(options *Options) {
			options.Lookup = func(ctx context.Context, _ string) ([]netip.Addr, error) {
				<-ctx.Done()
				return nil, ctx.Err()
			}
		},
		"dial": func(options *Options) {
			options.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) {
				<-ctx.Done()
				return nil, ctx.Err()
			}
		},
		"parent": func(options *Options) { options.ParentProxy = testParent },
	} {
		inBubble(t, name, func(t *testing.T) {
			options := (&world{serve: func(conn net.Conn) { drain(conn) }}).options()
			stall(&options)
			ctx, cancel := context.WithCancel(t.Context())
			c := callContext(ctx, t, mustNew(t, testPolicy, options))
			say(c, getRequest)
			equal(t, "ended early", c.ended(), false)
			cancel()
			c.wantEnded()
		})
	}
}
