package egress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const testParent = "10.0.0.3:3128"

func TestBadFirstAddress(t *testing.T) {
	for name, first := range map[string]func(context.Context) (net.Conn, error){
		"dead": func(context.Context) (net.Conn, error) { return nil, errDead },
		"silent": func(ctx context.Context) (net.Conn, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		},
		// If it is left open, the bubble fails.
		"late": func(ctx context.Context) (net.Conn, error) {
			<-ctx.Done()
			return pipeTo(func(conn net.Conn) { drain(conn) }), nil
		},
	} {
		inBubble(t, name, func(t *testing.T) {
			w := &world{answer: answering("2001:db8::1", "2001:db8::2", publicAddress)}
			w.connect = func(ctx context.Context, address string) (net.Conn, error) {
				if address != publicAddress+":80" {
					return first(ctx)
				}
				return pipeTo(replying(okResponse)), nil
			}
			wantOK(t, call(t, w.evaluator(t)).ask(getRequest))
			w.wantTraffic(t, []string{listedHost}, []string{"[2001:db8::1]:80", publicAddress + ":80"})
			equal[any](t, "logged address", w.lines(t)[0]["address"], publicAddress)
		})
	}
}

func TestDialsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var many []string
		for i := range 3 * maxDials {
			many = append(many, fmt.Sprint("203.0.113.", i))
		}
		w := &world{answer: answering(many...), connect: func(ctx context.Context, _ string) (net.Conn, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}}
		start := time.Now()
		_, err := get(t.Context(), w.evaluator(t), "http://"+listedHost)
		wantError(t, err, Failed, Unreachable)
		equal(t, "the cause is kept", errors.Is(err, context.DeadlineExceeded), true)
		equal(t, "time on the false clock", time.Since(start), dialTimeout)
		equal(t, "dials", len(w.dials), maxDials)
	})
}

func byParent(t *testing.T, w *world) *Evaluator {
	options := w.options()
	options.ParentProxy = testParent
	return mustNew(t, testPolicy, options)
}

func TestParentIsGivenOnlyTheCheckedAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{answer: answering("2001:db8::7"), serve: func(conn net.Conn) {
			header, _ := peekHeader(bufio.NewReader(conn))
			equal(t, "the parent's request", string(header), connectRequest("[2001:db8::7]:80"))
			say(conn, "HTTP/1.0 200 OK\r\nContent-Length: 5\r\n\r\n")
			replying(okResponse)(conn)
		}}
		e := byParent(t, w)
		wantOK(t, call(t, e).ask(getRequest))
		body, err := get(t.Context(), e, "http://"+listedHost)
		check(t, err)
		equal(t, "body", body, "ok")

		w.answer = answering("10.0.0.3")
		wantAnswer(t, call(t, e).ask(getRequest), http.StatusForbidden, PrivateAddress)
		w.wantTraffic(t, []string{listedHost, listedHost, listedHost}, []string{testParent, testParent})
	})
}

func TestFailingParentIsNotBypassed(t *testing.T) {
	for name, serve := range map[string]func(net.Conn){
		"dead":     nil,
		"silent":   func(conn net.Conn) { drain(conn) },
		"refusing": replying("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n"),
		"endless":  replying("HTTP/1.1 200 OK\r\nA: " + strings.Repeat("a", maxHeaderBytes)),
	} {
		inBubble(t, name, func(t *testing.T) {
			w := &world{serve: serve}
			_, err := get(t.Context(), byParent(t, w), "http://"+listedHost)
			wantError(t, err, Failed, Unreachable)
			mentions(t, err, "the parent proxy")
			w.wantTraffic(t, []string{listedHost}, []string{testParent})
		})
	}
}

func TestParentSpelling(t *testing.T) {
	for _, parent := range []string{"proxy:3128", "[fd00::1]:8080"} {
		mustNew(t, testPolicy, Options{ParentProxy: parent})
	}
	for _, parent := range []string{"proxy", "proxy:0", ":3128", "http://proxy:3128", "fd00::1:3128"} {
		_, err := New(testPolicy, Options{ParentProxy: parent})
		mentions(t, err, "write it like")
	}
	_, err := New(testPolicy, Options{ParentProxy: "me:secret@proxy:3128"})
	mentions(t, err, "has a login")
	equal(t, "the password is shown", strings.Contains(fmt.Sprint(err), "secret"), false)
}
