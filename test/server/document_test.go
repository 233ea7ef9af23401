//go:build linux

package server

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

const jsonType = "application/json"

// document is /openapi.json.
type document struct {
	text       product.Document
	operations []*operation

	mu       sync.Mutex
	compiler *jsonschema.Compiler
}

type operation struct {
	method, path string

	ID         string `json:"operationId"`
	Summary    string
	Security   []map[string][]auth.Scope
	Parameters []struct {
		Name, In string
		Required bool
		Schema   struct{ Type any }
	}
	RequestBody content
	Responses   map[string]content
}

type content struct{ Content map[string]json.RawMessage }

func (o *operation) takesJSON() bool { return o.RequestBody.Content[jsonType] != nil }

func (o *operation) isHealth() bool { return o.path == "/health/live" || o.path == "/health/ready" }

func readDocument(t *testing.T, c *product.Caller) *document {
	t.Helper()
	d := &document{text: c.Expect(t, http.StatusOK, "GET /openapi.json", nil), compiler: jsonschema.NewCompiler()}
	var whole struct {
		Paths map[string]map[string]*operation
	}
	must(t, json.Unmarshal([]byte(d.text), &whole))
	for path, item := range whole.Paths {
		for method, o := range item {
			o.method, o.path = strings.ToUpper(method), path
			d.operations = append(d.operations, o)
		}
	}
	slices.SortFunc(d.operations, func(a, b *operation) int { return strings.Compare(a.ID, b.ID) })
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(string(d.text)))
	must(t, err)
	d.compiler.AssertFormat()
	must(t, d.compiler.AddResource("urn:openapi", value))
	return d
}

// schemaAt compiles the schema at a JSON pointer, with all that it refers to.
func (d *document) schemaAt(pointer string) (*jsonschema.Schema, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.compiler.Compile("urn:openapi#" + pointer)
}

// schemaOf returns the schema of an operation's JSON, at a place such as "responses/200".
func (d *document) schemaOf(o *operation, place string) (*jsonschema.Schema, error) {
	path := url.PathEscape(strings.ReplaceAll(o.path, "/", "~1"))
	return d.schemaAt("/paths/" + path + "/" + strings.ToLower(o.method) + "/" + place + "/content/application~1json/schema")
}

// referee is a transport that fails a test on any reply that the document doesn't allow.
type referee struct {
	http.RoundTripper
	t        *testing.T
	document *document
	routes   *http.ServeMux
	byRoute  map[string]*operation
}

// holdToDocument puts a referee between a server and all of its callers.
func holdToDocument(t *testing.T, c *product.Caller) *document {
	t.Helper()
	r := &referee{RoundTripper: c.HTTP.Transport, t: t, document: readDocument(t, c), routes: http.NewServeMux(), byRoute: map[string]*operation{}}
	for _, o := range r.document.operations {
		r.routes.Handle(o.method+" "+o.path, http.NotFoundHandler())
		r.byRoute[o.method+" "+o.path] = o
	}
	c.HTTP.Transport = r
	return r.document
}

// RoundTrip implements [http.RoundTripper].
func (r *referee) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.RoundTripper.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	_, route := r.routes.Handler(request)
	o, mediaType, status := r.byRoute[route], response.Header.Get("Content-Type"), strconv.Itoa(response.StatusCode)
	if o == nil && response.StatusCode < 400 && request.URL.Path != "/openapi.json" {
		r.t.Errorf("%s %s is not in the document, and answered %s", request.Method, request.URL.Path, response.Status)
	}
	if o == nil {
		return response, nil
	}
	if response.StatusCode >= 400 && response.StatusCode != http.StatusInternalServerError {
		status = "default"
	}
	if o.Responses[status].Content["*/*"] != nil {
		return response, nil
	}
	if listed, ok := o.Responses[status]; !ok || (listed.Content != nil || mediaType != "") && listed.Content[mediaType] == nil {
		r.t.Errorf("%s answered %s as %q, which the document doesn't list", o.ID, response.Status, mediaType)
	} else if mediaType == jsonType {
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		if err != nil {
			return nil, err
		}
		response.Body = io.NopCloser(bytes.NewReader(text))
		if err := r.validate(o, status, text); err != nil {
			r.t.Errorf("%s answered %.1000s: %v", o.ID, text, err)
		}
		if status == "default" {
			r.checkError(response, product.Document(text))
		}
	}
	return response, nil
}

func (r *referee) validate(o *operation, status string, text []byte) error {
	schema, err := r.document.schemaOf(o, "responses/"+status)
	if err != nil {
		return err
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return err
	}
	return schema.Validate(value)
}

func (r *referee) checkError(response *http.Response, body product.Document) {
	body.Has(r.t, "error.request_id", response.Header.Get("X-Request-Id"))
	if message := body.Get("error.message"); message == "" || len(message) > 2000 || strings.ContainsAny(message, "\r\n\x00\x1b") {
		r.t.Errorf("the message of an error is not one short line: %.3000q", message)
	}
}

func testDocument(t *testing.T, d *document) {
	seen, placeholder := map[string]bool{}, regexp.MustCompile(`\{(\w+)\}`)
	for _, o := range d.operations {
		if o.ID == "" || seen[o.ID] || o.Summary == "" {
			t.Errorf("%s %s lacks a summary, or an id of its own: %q", o.method, o.path, o.ID)
		}
		seen[o.ID] = true
		var inPath, declared []string
		for _, match := range placeholder.FindAllStringSubmatch(o.path, -1) {
			inPath = append(inPath, match[1])
		}
		for _, p := range o.Parameters {
			if p.In == "path" && p.Required {
				declared = append(declared, p.Name)
			}
		}
		if !slices.Equal(inPath, declared) {
			t.Errorf("%s has the path %s, and declares %q", o.ID, o.path, declared)
		}
	}
	references := regexp.MustCompile(`"\$ref":"#?([^"]*)"`).FindAllStringSubmatch(string(d.text), -1)
	for _, reference := range references {
		if _, err := d.schemaAt(reference[1]); err != nil {
			t.Error(err)
		}
	}
	if len(d.operations) < 50 || len(references) < len(d.operations) {
		t.Errorf("the document has only %d operations and %d references", len(d.operations), len(references))
	}
}
