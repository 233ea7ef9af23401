//go:build linux

package httpapi_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/images"
	"github.com/glovebox-sh/glovebox/internal/control/library"
	"github.com/glovebox-sh/glovebox/internal/frontdoor/httpapi"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/fake"
	"github.com/glovebox-sh/glovebox/test/rig/registry"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

// imageCallers takes the header Tenant at its word.
type imageCallers struct{}

func (imageCallers) Authenticate(_ context.Context, r *http.Request) (auth.Principal, error) {
	if tenant := r.Header.Get("Tenant"); tenant != "" {
		return auth.Principal{Tenant: tenant, Owner: "ada", Scopes: auth.DefaultScopes()}, nil
	}
	return auth.Operator("acme"), nil
}

// imageServer has the operator's image base, and trusts a registry for acme.
type imageServer struct {
	t        *testing.T
	server   *httptest.Server
	registry *registry.Registry
	base     string
}

func startImageServer(t *testing.T) *imageServer {
	s := &imageServer{t: t, registry: registry.Start(t)}
	db, node, settings, log := stores.SQLite(t), fake.NewNode(), config.Default(), slog.New(slog.DiscardHandler)
	settings.Quota.ImageBytesPerTenant = 4 << 20
	settings.Registries = []config.Registry{{Registry: s.registry.Host, Tenants: []string{"acme"}}}
	s.base = s.push("base")
	local, err := images.Open(t.TempDir())
	if err == nil {
		_, err = local.Pull(t.Context(), node, s.base, nil, nil, nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	shelf, err := library.New(library.Config{
		Store: db, Local: local, Settings: settings, Scratch: t.TempDir(), Log: log,
		Nodes: func() []sandbox.Images { return []sandbox.Images{node} },
	})
	if err != nil {
		t.Fatal(err)
	}
	s.server = httptest.NewServer(httpapi.New(httpapi.Services{Authenticator: imageCallers{}, Store: db, Images: shelf, Log: log}))
	t.Cleanup(s.server.Close)
	return s
}

func (s *imageServer) push(repository string) string {
	return s.registry.Push(s.t, repository+":1", registry.Image(s.t, nil, registry.Layer(s.t, map[string]string{"etc/id": repository}))).Ref
}

func (s *imageServer) root(size int) string {
	return string(registry.Tar(s.t, map[string]string{"etc/id": strings.Repeat("x", size)}))
}

// want makes a request such as "GET /v1/images", whose reply must have a status and hold a text.
func (s *imageServer) want(status int, text, line, body string, headers ...string) ([]byte, http.Header) {
	s.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.server.URL+path, strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	response, err := s.server.Client().Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != status || !bytes.Contains(reply, []byte(text)) {
		s.t.Fatalf("%s: got %d %.2000s (%v), want %d with %s", line, response.StatusCode, reply, err, status, text)
	}
	return reply, response.Header
}

func TestImageRoutes(t *testing.T) {
	s := startImageServer(t)
	ref := s.push("team/tools")
	pulled, header := s.want(201, `"shared":false`, "POST /v1/images", `{"reference":"`+ref+`"}`)
	location := header.Get("Location")
	s.want(200, string(pulled), "GET "+location, "")
	s.want(404, "NotFound", "GET "+location, "", "Tenant", "globex")
	s.want(403, "catalog.write", "DELETE "+location, "", "Tenant", "acme")

	imported, _ := s.want(201, `"name":"imports"`, "POST /v1/images/imports?name=imports", s.root(1), "Idempotency-Key", "one")
	s.want(200, string(imported), "GET /v1/images/imports", "")
	if _, header := s.want(201, string(imported), "POST /v1/images/imports?name=imports", s.root(1), "Idempotency-Key", "one"); header.Get("Idempotent-Replayed") == "" {
		t.Error("the repeat was not replayed")
	}

	type entry struct {
		Name, Digest string
		Shared       bool
	}
	var listed []entry
	for cursor := new(""); cursor != nil && len(listed) < 10; {
		var page struct {
			Items []entry
			Next  *string `json:"next_cursor"`
		}
		reply, _ := s.want(200, "items", "GET /v1/images?limit=1&cursor="+*cursor, "")
		if err := json.Unmarshal(reply, &page); err != nil {
			t.Fatal(err)
		}
		listed, cursor = append(listed, page.Items...), page.Next
	}
	if len(listed) != 3 || listed[0].Name != ref || listed[1].Name != "imports" || listed[2].Name != s.base || !listed[2].Shared {
		t.Fatalf("got %+v", listed)
	}

	s.want(403, "operator", "DELETE /v1/images/"+url.PathEscape(s.base), "")
	s.want(204, "", "DELETE /v1/images/"+listed[0].Digest, "")
	s.want(404, "NotFound", "DELETE "+location, "")
	s.want(200, `"/v1/images/{reference}"`, "GET /openapi.json", "")
}

func TestImageRefusals(t *testing.T) {
	s := startImageServer(t)
	for _, accept := range []string{"application/json", "text/event-stream"} {
		s.want(422, `"field":"reference"`, "POST /v1/images", `{}`, "Accept", accept)
		s.want(422, `"field":"name"`, "POST /v1/images/imports", s.root(1), "Accept", accept)
		s.want(422, `"field":"name"`, "POST /v1/images/imports?name=Tools", s.root(1), "Accept", accept)
		s.want(422, "empty", "POST /v1/images/imports?name=tools", "", "Accept", accept)
		s.want(429, "4MiB", "POST /v1/images/imports?name=tools", s.root(4<<20), "Accept", accept)
		s.want(404, "no image", "POST /v1/images", `{"reference":"`+s.registry.Host+`/absent"}`, "Accept", accept)
		s.want(403, "tenants", "POST /v1/images", `{"reference":"`+registry.Start(t).Host+`/tools"}`, "Accept", accept)
	}
	s.want(422, `"field":"cursor"`, "GET /v1/images?cursor=YWJj", "")
	s.want(422, "control characters", "GET /v1/images/a%00b", "")
}

func TestImageProgress(t *testing.T) {
	s := startImageServer(t)
	stream, _ := s.want(200, "", "POST /v1/images/imports?name=tools", s.root(3<<20), "Accept", "text/event-stream", "Expect", "100-continue")
	var got []string
	for event := range strings.SplitSeq(strings.TrimSpace(string(stream)), "\n\n") {
		name, data, _ := strings.Cut(strings.TrimPrefix(event, "event: "), "\ndata: ")
		var fields struct{ Stage, Name string }
		if err := json.Unmarshal([]byte(data), &fields); err != nil {
			t.Fatalf("%q: %v", event, err)
		}
		got = append(got, name+" "+fields.Stage+fields.Name)
	}
	if got, want := slices.Compact(got), []string{"progress copying", "progress storing", "progress unpacking", "result tools"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	s.want(200, "event: error\ndata: {\"error\":{\"code\":\"QuotaExceeded\"", "POST /v1/images/imports?name=more", s.root(2<<20), "Accept", "text/event-stream")
}

func TestRepeatedImageStreamActsOnce(t *testing.T) {
	s := startImageServer(t)
	const line = "POST /v1/images/imports?name=tools"
	s.want(200, "event: progress", line, s.root(1), "Idempotency-Key", "one", "Accept", "text/event-stream")
	first, _ := s.want(200, "", "GET /v1/images/tools", "")
	s.want(204, "", "DELETE /v1/images/tools", "")
	s.want(200, "event: result\ndata: "+string(first), line, s.root(1), "Idempotency-Key", "one", "Accept", "text/event-stream")
	s.want(201, string(first), line, s.root(1), "Idempotency-Key", "one")
	s.want(404, "NotFound", "GET /v1/images/tools", "")
}
