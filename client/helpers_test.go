package client_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"

	"github.com/glovebox-sh/glovebox/client"
)

const (
	started   = "event: started\ndata: {\"command_id\":\"c\",\"sandbox_id\":\"s\"}\n\n"
	exited    = "event: result\ndata: {\"command_id\":\"c\",\"exit_code\":0}\n\n"
	cancelled = `{"command_id":"c","exit_code":null,"killed_by":"CANCELLED","stdout":"so far"}`
	busy      = `{"error":{"code":"ServiceUnavailable","message":"busy; try again"}}`
)

func stdout(id int, text string) string {
	return fmt.Sprintf("id: %d\nevent: stdout\ndata: {\"text\":%q}\n\n", id, text)
}

// script is a server that gives each request the next of its answers. It runs over
// pipes, so that under synctest pauses take no time and can be measured exactly.
type script struct {
	*client.Client

	mu       sync.Mutex
	requests []*http.Request
}

func play(t *testing.T, answers ...http.HandlerFunc) *script {
	t.Helper()
	s := &script{}
	listener := pipeListener{make(chan net.Conn), make(chan struct{})}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { //nolint:gosec // It has no socket.
		s.mu.Lock()
		answer := answers[min(len(s.requests), len(answers)-1)]
		s.requests = append(s.requests, r)
		s.mu.Unlock()
		_, _ = io.Copy(io.Discard, r.Body)
		answer(w, r)
	})}
	go func() { _ = server.Serve(listener) }()
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		listener.accepted <- far
		return near, nil
	}}
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		_ = server.Close()
	})
	s.Client = connect(t, "http://glovebox.test", client.WithHTTPClient(&http.Client{Transport: transport}))
	return s
}

// seen returns each request so far, as "METHOD target".
func (s *script) seen() (lines []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.requests {
		lines = append(lines, r.Method+" "+r.RequestURI)
	}
	return lines
}

type pipeListener struct {
	accepted chan net.Conn
	closed   chan struct{}
}

func (l pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.accepted:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l pipeListener) Close() error { close(l.closed); return nil }
func (pipeListener) Addr() net.Addr { return &net.UnixAddr{} }

func connect(t *testing.T, url string, options ...client.Option) *client.Client {
	t.Helper()
	c, err := client.New(url, options...)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// reply answers with a body, and with headers given as names and values.
func reply(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
		_ = http.NewResponseController(w).Flush()
	}
}

func events(text string) http.HandlerFunc {
	return reply(http.StatusOK, text, "Content-Type", "text/event-stream; charset=utf-8")
}

func drop(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func then(steps ...http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, step := range steps {
			step(w, r)
		}
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if got, want := fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want); got != want {
		t.Errorf("%s is %.300s, want %.300s", what, got, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }
