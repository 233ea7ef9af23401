//go:build linux

package product

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

// Caller speaks plain HTTP to a server, so that tests see the wire and not the Go client's idea of it.
type Caller struct {
	URL    string
	HTTP   *http.Client
	Header http.Header
}

// With returns a caller that also sends a header.
func (c *Caller) With(name, value string) *Caller {
	other := *c
	if other.Header = c.Header.Clone(); other.Header == nil {
		other.Header = http.Header{}
	}
	other.Header.Set(name, value)
	return &other
}

// Via returns the same caller, at another replica.
func (c *Caller) Via(s *Server) *Caller { return &Caller{URL: s.URL, HTTP: s.HTTP, Header: c.Header} }

// Open sends a request such as "GET /v1/sandboxes". The body is nil, a string, a
// reader, or a value to send as JSON.
func (c *Caller) Open(ctx context.Context, request string, body any) (*http.Response, error) {
	var content io.Reader
	switch body := body.(type) {
	case nil:
	case string:
		content = strings.NewReader(body)
	case io.Reader:
		content = body
	default:
		text, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		content = bytes.NewReader(text)
	}
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(ctx, method, c.URL+path, content)
	if err != nil {
		return nil, err
	}
	if c.Header != nil {
		r.Header, r.Host = c.Header.Clone(), c.Header.Get("Host")
	}
	// With it, the transport would repeat a request that has an Idempotency-Key, unseen.
	r.GetBody = nil
	return c.HTTP.Do(r)
}

// Try is Open, and reads the whole reply.
func (c *Caller) Try(ctx context.Context, request string, body any) (Reply, error) {
	response, err := c.Open(ctx, request, body)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return Reply{Status: response.StatusCode, Header: response.Header, Trailer: response.Trailer, Body: Document(text)}, err
}

// Do is Try, and fails the test if there is no reply.
func (c *Caller) Do(tb testing.TB, request string, body any) Reply {
	tb.Helper()
	reply, err := c.Try(tb.Context(), request, body)
	if err != nil {
		tb.Fatalf("%s: %v", request, err)
	}
	return reply
}

// Expect is Do, and returns the body of a reply that must have a status.
func (c *Caller) Expect(tb testing.TB, status int, request string, body any) Document {
	tb.Helper()
	reply := c.Do(tb, request, body)
	if reply.Status != status {
		tb.Fatalf("%s: got %d, want %d: %.2000s", request, reply.Status, status, reply.Body)
	}
	return reply.Body
}

// Create starts a sandbox, and returns its path.
func (c *Caller) Create(tb testing.TB, body any) string {
	tb.Helper()
	return "/v1/sandboxes/" + c.Expect(tb, http.StatusCreated, "POST /v1/sandboxes", body).Get("id")
}

// PoolHit reports whether the sandbox at a path had been booted ahead.
func (c *Caller) PoolHit(tb testing.TB, path string) bool {
	tb.Helper()
	events := c.Expect(tb, http.StatusOK, "GET "+path+"/events", nil)
	events.Has(tb, "items.1.type", "sandbox.started")
	return events.Get("items.1.details.pool_hit") == "true"
}

// Shell runs a script in the sandbox or conversation at a path, and returns its result.
func (c *Caller) Shell(tb testing.TB, path, script string) Document {
	tb.Helper()
	return c.Expect(tb, http.StatusOK, "POST "+path+"/commands", map[string]string{"shell": script})
}

// Reply is a whole response.
type Reply struct {
	Status          int
	Header, Trailer http.Header
	Body            Document
}

// Document is a body, which is usually JSON.
type Document string

// Get returns the value at a place such as "items.0.id": a string as it is, and
// anything else as JSON. It returns "<missing>" if there is none.
func (d Document) Get(place string) string {
	value := json.RawMessage(d)
	for step := range strings.SplitSeq(place, ".") {
		var object map[string]json.RawMessage
		if json.Unmarshal(value, &object) != nil {
			object = map[string]json.RawMessage{}
			for i, item := range Document(value).items() {
				object[strconv.Itoa(i)] = item
			}
		}
		if value = object[step]; value == nil {
			return "<missing>"
		}
	}
	var text *string
	if json.Unmarshal(value, &text) == nil && text != nil {
		return *text
	}
	return string(value)
}

func (d Document) items() (items []json.RawMessage) {
	_ = json.Unmarshal([]byte(d), &items) // Anything else has none.
	return items
}

// Each returns the value at a place in each of a list's items.
func (d Document) Each(place string) []string {
	var values []string
	for _, item := range Document(d.Get("items")).items() {
		values = append(values, Document(item).Get(place))
	}
	return values
}

// Has fails the test unless each place, of pairs of a place and a value, has its value.
func (d Document) Has(tb testing.TB, pairs ...string) {
	tb.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := d.Get(pairs[i]); got != pairs[i+1] {
			tb.Errorf("%s is %.200q, want %.200q, in %.2000s", pairs[i], got, pairs[i+1], d)
		}
	}
}

// Stream is a response of server-sent events.
type Stream struct {
	io.Closer
	lines *bufio.Reader
}

// Event is one of them.
type Event struct {
	Name, ID string
	Data     Document
}

// Stream sends a request that must be answered with events.
func (c *Caller) Stream(tb testing.TB, request string, body any) *Stream {
	tb.Helper()
	response, err := c.With("Accept", "text/event-stream").Open(tb.Context(), request, body)
	must(tb, err)
	tb.Cleanup(func() { response.Body.Close() })
	if response.Header.Get("Content-Type") != "text/event-stream" {
		text, _ := io.ReadAll(response.Body)
		tb.Fatalf("%s: %s: %s", request, response.Status, text)
	}
	return &Stream{Closer: response.Body, lines: bufio.NewReader(response.Body)}
}

// Next returns the next event.
func (s *Stream) Next() (event Event, err error) {
	for {
		line, err := s.lines.ReadString('\n')
		if err != nil {
			return event, fmt.Errorf("the stream ended: %w", err)
		}
		switch field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": "); {
		case field == "event":
			event.Name = value
		case field == "id":
			event.ID = value
		case field == "data":
			event.Data = Document(value)
		case field == "" && event.Name != "":
			return event, nil
		}
	}
}

// Until returns the next event with a name.
func (s *Stream) Until(tb testing.TB, name string) Event {
	tb.Helper()
	for last := (Event{}); ; {
		event, err := s.Next()
		if err != nil {
			tb.Fatalf("waiting for %s after %+v: %v", name, last, err)
		}
		if last = event; event.Name == name {
			return event
		}
	}
}
