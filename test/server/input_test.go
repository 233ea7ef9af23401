//go:build linux

package server

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func testBadInput(t *testing.T, d *document, n *tenant) {
	n.furnish(t)
	for _, o := range d.operations {
		t.Run(o.ID, func(t *testing.T) {
			e, before := n.example(t, o), n.state(t)
			testBadParameters(t, n, o, e)
			if o.takesJSON() {
				testBadJSON(t, d, o, e, e.by(n.admin))
			}
			n.wantState(t, before)
			if o.takesJSON() {
				defer n.furnish(t)
				inner := strings.TrimSuffix(strings.TrimPrefix(e.body, "{"), "}")
				e.body = "\uFEFF{\r\n" + inner + "\r\n}\r\n"
				if reply := e.send(t, n.admin); reply.Status/100 != 2 {
					t.Errorf("with a BOM and CRLF it got %d: %s", reply.Status, reply.Body)
				}
			}
		})
	}
	before := n.state(t)
	defer n.wantState(t, before)
	testBadValues(t, n.admin, "/v1/sandboxes/"+n.sandboxID)
}

// wantField fails the test unless a request is refused on account of a field, or of something in it.
func wantField(t *testing.T, c *product.Caller, request string, body any, field string, statuses ...int) {
	t.Helper()
	reply := c.Do(t, request, body)
	if !slices.Contains(statuses, reply.Status) || !strings.HasPrefix(reply.Body.Get("error.details.field"), field) || !strings.Contains(reply.Body.Get("error.message"), field) {
		t.Errorf("%.200s with %.100q: want %d about %s, got %d: %.500s", request, fmt.Sprint(body), statuses, field, reply.Status, reply.Body)
	}
}

func testBadParameters(t *testing.T, n *tenant, o *operation, e example) {
	c := e.by(n.admin)
	with := func(query string) string {
		other := e
		other.query = strings.TrimPrefix(e.query+"&"+query, "&")
		return other.line()
	}
	wantField(t, c, with("surprise=1"), e.body, "surprise", http.StatusUnprocessableEntity)
	refuse(t, c, http.StatusBadRequest, "MalformedRequest", with("path=50%"), e.body)
	for _, p := range o.Parameters {
		switch {
		case p.In == "path":
			at := func(id string) string {
				ids := n.ids(o.path)
				ids[p.Name] = id
				other := e
				other.path = fill(o.path, ids)
				return other.line()
			}
			for _, id := range []string{"a%00b", "%FF", "a%0Ab", strings.Repeat("x", 5000)} {
				wantField(t, c, at(id), e.body, p.Name, http.StatusUnprocessableEntity)
			}
			// A script whose variable is empty must not be sent on to another route.
			for _, id := range []string{"", ".", ".."} {
				refuse(t, c, http.StatusNotFound, "NotFound", at(id), e.body)
			}
		case p.Name == "cursor":
			for _, cursor := range []string{"%00", "!", base64.RawURLEncoding.EncodeToString([]byte("a\x00")), base64.RawURLEncoding.EncodeToString([]byte("\xff"))} {
				wantField(t, c, with("cursor="+cursor), e.body, "cursor", http.StatusUnprocessableEntity)
			}
		case p.Name == "Idempotency-Key":
			for _, key := range []string{"", "\xff", strings.Repeat("k", 256)} {
				wantField(t, c.With(p.Name, key), e.line(), e.body, p.Name, http.StatusUnprocessableEntity)
			}
		case p.In == "query" && !p.Required && (p.Schema.Type == "integer" || p.Schema.Type == "boolean"):
			for _, value := range []string{"=many", "=", "", "=1&" + p.Name + "=1"} {
				wantField(t, c, with(p.Name+value), e.body, p.Name, http.StatusUnprocessableEntity)
			}
		}
	}
}

func testBadJSON(t *testing.T, d *document, o *operation, e example, c *product.Caller) {
	const malformed, invalid = http.StatusBadRequest, http.StatusUnprocessableEntity
	for _, body := range []string{"{", "{} {}", "{]", "a=b", "\xff\xfe{\x00}\x00", "\u00a0"} {
		wantField(t, c, e.line(), body, "body", malformed)
	}
	for _, body := range []string{"[]", "7", `"{}"`} {
		wantField(t, c, e.line(), body, "body", invalid)
	}
	wantField(t, c, e.line(), `{"surprise": 1}`, "surprise", invalid)
	wantField(t, c, e.line(), strings.Repeat("[", 4000), "body", malformed, invalid)

	schema, err := d.schemaOf(o, "requestBody")
	must(t, err)
	if schema.Ref != nil {
		schema = schema.Ref
	}
	for _, field := range slices.Sorted(maps.Keys(schema.Properties)) {
		with := func(value string) string { return fmt.Sprintf(`{%q: %s}`, field, value) }
		// No field takes a fraction, but for one that takes any JSON.
		if schema.Properties[field].Types != nil || schema.Properties[field].Ref != nil {
			wantField(t, c, e.line(), with("1.5"), field, invalid)
		}
		wantField(t, c, e.line(), with(fmt.Sprintf("null, %q: null", field)), field, malformed)
		wantField(t, c, e.line(), with("\"\xff\""), field, malformed)
		wantField(t, c, e.line(), with(strings.Repeat(`{"a":`, 12_000)), "", malformed, invalid, http.StatusRequestEntityTooLarge)
		wantField(t, c, e.line(), fmt.Sprintf(`{%q: null}`, strings.ToUpper(field)), strings.ToUpper(field), invalid)
	}

	wantField(t, c, e.line(), io.LimitReader(spaces{}, 100<<20), "body", http.StatusRequestEntityTooLarge)
	// The length alone is enough: none of this body is ever sent.
	connection := dial(t, c, e.line(), 1<<30)
	response, err := http.ReadResponse(bufio.NewReader(connection), nil)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	product.Document(text).Has(t, "error.code", "TooLarge", "error.details.field", "body")
}

// dial sends the head of a request, and leaves its body to the test.
func dial(t *testing.T, c *product.Caller, request string, length int) *net.TCPConn {
	t.Helper()
	address := strings.TrimPrefix(c.URL, "http://")
	connection, err := net.Dial("tcp", address)
	must(t, err)
	t.Cleanup(func() { connection.Close() })
	var headers strings.Builder
	must(t, c.Header.Write(&headers))
	_, err = fmt.Fprintf(connection, "%s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n%s\r\n", request, address, length, &headers)
	must(t, err)
	return connection.(*net.TCPConn)
}

type spaces struct{}

func (spaces) Read(data []byte) (int, error) {
	for i := range data {
		data[i] = ' '
	}
	return len(data), nil
}

// testBadValues sends JSON of the right shape, which asks for what can't be had.
func testBadValues(t *testing.T, c *product.Caller, box string) {
	const invalid = http.StatusUnprocessableEntity
	for _, field := range []string{"class", "policy", "image", "mechanism", "runtime_class", "limits", "cpu", "memory", "network", "egress", "idle_timeout", "resolved_configuration"} {
		problem := refuse(t, c, invalid, "ValidationError", "POST /v1/sandboxes", object{field: "default"})
		problem.Has(t, "details.field", field)
		contains(t, problem.Get("message"), "configuration_id")
	}
	for request, bodies := range map[string]map[string]string{
		"POST /v1/sandboxes": {
			`{"tenant": "acme"}`:                      "tenant",
			`{"conversation_id": "a\u0000"}`:          "conversation_id",
			`{"configuration_id": "a\u0000"}`:         "configuration_id",
			`{"labels": {"a": "\u0000"}}`:             "labels.a",
			`{"labels": {"a": null}}`:                 "labels.a",
			`{"labels": {"a b": ""}}`:                 "labels",
			`{"run_id": "r"}`:                         "lease_epoch",
			`{"run_id": "r", "conversation_id": "c"}`: "run_id",
		},
		"POST " + box + "/commands": {
			`{}`:                                                   "command",
			`{"command": "ls -l"}`:                                 "command",
			`{"command": ["echo", 1]}`:                             "command[1]",
			`{"command": ["echo", null]}`:                          "command[1]",
			`{"command": ["echo", "a\u0000"]}`:                     "command",
			`{"command": ["./script"]}`:                            "command",
			`{"command": ["true"], "shell": "true"}`:               "shell",
			`{"shell": "true", "timeout_seconds": 0}`:              "timeout_seconds",
			`{"shell": "true", "timeout_seconds": 1e30}`:           "timeout_seconds",
			`{"shell": "true", "working_directory": "../etc"}`:     "working_directory",
			`{"shell": "true", "stdin_base64": "!"}`:               "stdin_base64",
			`{"shell": "true", "stdin": "", "stdin_base64": ""}`:   "stdin",
			`{"shell": "true", "env": {"A=B": ""}}`:                "env",
			`{"shell": "true", "env": {"A": null}}`:                "env.A",
			`{"shell": "true", "configuration_id": "interactive"}`: "configuration_id",
		},
		"POST /v1/runs/r/lease": {
			`{"ttl_seconds": 3601}`:                "ttl_seconds",
			`{"deadline": "2001-01-01T00:00:00Z"}`: "deadline",
			`{"deadline": "tomorrow"}`:             "deadline",
		},
	} {
		for body, field := range bodies {
			wantField(t, c, request, body, field, invalid)
		}
	}
	wantField(t, c, "GET /v1/sandboxes?label=a", nil, "label", invalid)
	wantField(t, c, "GET /v1/events?type=a%00", nil, "type", invalid)
	refuse(t, c, http.StatusMethodNotAllowed, "MethodNotAllowed", "PATCH /v1/sandboxes", nil)
}
