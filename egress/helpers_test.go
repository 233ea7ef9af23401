package egress

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	// The library's test certificate is good for this name.
	listedHost    = "api.example.com"
	publicAddress = "203.0.113.7"
	okResponse    = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
	getRequest    = "GET http://api.example.com/ HTTP/1.1\r\nHost: api.example.com\r\n\r\n"
)

var testPolicy = Policy{Mode: Allowlist, Destinations: []Destination{
	{Host: listedHost, Ports: []int{80, 443, 8080}},
	{Host: "*.example.org", Ports: []int{80, 443}},
}}

// world stands in for DNS, the network and the log, and records what each was given.
type world struct {
	// answer defaults to publicAddress for every name.
	answer func(name string) []netip.Addr
	// connect takes the place of serve.
	connect func(ctx context.Context, address string) (net.Conn, error)
	// serve is the far end of an in-memory connection. With neither, every dial fails.
	serve func(net.Conn)

	mu             sync.Mutex
	lookups, dials []string
	log            bytes.Buffer
}

func (w *world) options() Options {
	return Options{Log: slog.New(slog.NewJSONHandler(w, nil)), Lookup: w.lookup, Dial: w.dial}
}

func (w *world) evaluator(t testing.TB) *Evaluator { return mustNew(t, testPolicy, w.options()) }

// connecting makes every dial succeed, with what open returns.
func (w *world) connecting(open func() net.Conn) *world {
	w.connect = func(context.Context, string) (net.Conn, error) { return open(), nil }
	return w
}

func (w *world) note(list *[]string, entry string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	*list = append(*list, entry)
}

func (w *world) lookup(_ context.Context, name string) ([]netip.Addr, error) {
	w.note(&w.lookups, name)
	if w.answer == nil {
		return addresses(publicAddress), nil
	}
	return w.answer(name), nil
}

func (w *world) dial(ctx context.Context, _, address string) (net.Conn, error) {
	w.note(&w.dials, address)
	switch {
	case w.connect != nil:
		return w.connect(ctx, address)
	case w.serve != nil:
		return pipeTo(w.serve), nil
	}
	return nil, errDead
}

var errDead = errors.New("nothing listens there")

func (w *world) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(p)
}

// lines returns the log, without the fields that every line of slog has.
func (w *world) lines(t testing.TB) (lines []map[string]any) {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	for text := range strings.Lines(w.log.String()) {
		var line map[string]any
		check(t, json.Unmarshal([]byte(text), &line))
		delete(line, "time")
		delete(line, "level")
		lines = append(lines, line)
	}
	return lines
}

func (w *world) wantReasons(t testing.TB, want ...Reason) {
	t.Helper()
	var got []Reason
	for _, line := range w.lines(t) {
		got = append(got, Reason(line["reason"].(string)))
	}
	equal(t, "logged reasons", got, want)
}

func (w *world) wantTraffic(t testing.TB, lookups, dials []string) {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	equal(t, "lookups", w.lookups, lookups)
	equal(t, "dials", w.dials, dials)
}

func answering(texts ...string) func(string) []netip.Addr {
	return func(string) []netip.Addr { return addresses(texts...) }
}

func addresses(texts ...string) (parsed []netip.Addr) {
	for _, text := range texts {
		parsed = append(parsed, netip.MustParseAddr(text))
	}
	return parsed
}

func pipeTo(serve func(net.Conn)) net.Conn {
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		serve(far)
	}()
	return near
}

// replying is a server that reads one whole request, and answers with the text.
func replying(response string) func(net.Conn) {
	return func(conn net.Conn) {
		if request, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			drain(request.Body)
			say(conn, response)
		}
	}
}

// recording is a server that says nothing, and reports all that it heard.
func recording(heard chan<- string) func(net.Conn) {
	return func(conn net.Conn) { heard <- drain(conn) }
}

// drain and say ignore errors, which show in what the other side gets.
func drain(from io.Reader) string {
	text, _ := io.ReadAll(from)
	return string(text)
}

func say(to io.Writer, text string) { _, _ = io.WriteString(to, text) }

// caller is a client of the proxy.
type caller struct {
	bufferedConn
	t testing.TB
	// served is closed when ServeProxy has returned.
	served chan struct{}
}

func call(t testing.TB, e *Evaluator) *caller { return callContext(t.Context(), t, e) }

func callContext(ctx context.Context, t testing.TB, e *Evaluator) *caller {
	served := make(chan struct{})
	conn := pipeTo(func(conn net.Conn) {
		defer close(served)
		e.ServeProxy(ctx, conn)
	})
	t.Cleanup(func() { <-served })
	return &caller{bufferedConn{conn, bufio.NewReader(conn)}, t, served}
}

// ask sends a request, and returns the response with its body unread.
func (c *caller) ask(request string) *http.Response {
	c.t.Helper()
	// The proxy may answer before it has read everything.
	go say(c, request)
	method, _, _ := strings.Cut(request, " ")
	return c.response(method)
}

func (c *caller) response(method string) *http.Response {
	c.t.Helper()
	response, err := http.ReadResponse(c.reader, &http.Request{Method: method})
	check(c.t, err)
	return response
}

func (c *caller) tunnel(authority string) *caller {
	c.t.Helper()
	equal(c.t, "CONNECT's status", c.ask(connectRequest(authority)).StatusCode, http.StatusOK)
	return c
}

func (c *caller) expect(text string) {
	c.t.Helper()
	equal(c.t, "bytes from the proxy", drain(io.LimitReader(c, int64(len(text)))), text)
}

// wantEnded checks, in a bubble, that the proxy has finished with no time passing.
func (c *caller) wantEnded() {
	c.t.Helper()
	if !c.ended() {
		c.t.Fatal("the proxy is still serving the connection")
	}
	if rest, err := io.ReadAll(c); len(rest) > 0 || err != nil && !errors.Is(err, io.ErrClosedPipe) {
		c.t.Errorf("the connection ended with %q, %v", rest, err)
	}
}

func (c *caller) ended() bool {
	synctest.Wait()
	select {
	case <-c.served:
		return true
	default:
		return false
	}
}

// inBubble runs a subtest on a false clock, where a hang or a leak fails at once.
func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func connectRequest(authority string) string {
	return fmt.Sprintf("CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", authority)
}

func wantAnswer(t testing.TB, response *http.Response, status int, reason Reason) {
	t.Helper()
	equal(t, "status", response.StatusCode, status)
	equal(t, "reason", Reason(response.Header.Get(reasonHeader)), reason)
}

func wantOK(t testing.TB, response *http.Response) {
	t.Helper()
	wantAnswer(t, response, http.StatusOK, "")
	equal(t, "body", drain(response.Body), "ok")
}

// get returns the body, by way of the guard.
func get(ctx context.Context, e *Evaluator, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := (&http.Client{Transport: e}).Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	return drain(response.Body), nil
}

func wantError(t testing.TB, err error, outcome Outcome, reason Reason) {
	t.Helper()
	refusal, ok := errors.AsType[*Error](err)
	if !ok || refusal.Decision.Outcome != outcome || refusal.Decision.Reason != reason {
		t.Fatalf("got the error %v, want %s for %s", err, outcome, reason)
	}
}

func mustNew(t testing.TB, policy Policy, options Options) *Evaluator {
	t.Helper()
	e, err := New(policy, options)
	check(t, err)
	return e
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateComparable(netip.Addr{})); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func mentions(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one that mentions %q", err, part)
		}
	}
}

// serveText is a client that sends the text and no more. It returns all that it was answered.
func serveText(t testing.TB, e *Evaluator, text string) string {
	var answer strings.Builder
	e.ServeProxy(t.Context(), struct {
		io.ReadCloser
		io.Writer
	}{io.NopCloser(strings.NewReader(text)), &answer})
	return answer.String()
}
