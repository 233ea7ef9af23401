//go:build linux

package httpapi_test

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/catalog"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/frontdoor/httpapi"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

// catalogRig serves a catalog to the tenant that X-Tenant names, or else to acme.
type catalogRig struct {
	t   *testing.T
	db  *store.Store
	url string
}

func (catalogRig) Authenticate(_ context.Context, r *http.Request) (auth.Principal, error) {
	caller := auth.Principal{Tenant: "acme", Owner: "ada", Scopes: []auth.Scope{auth.CatalogRead, auth.CatalogWrite}}
	if tenant := r.Header.Get("X-Tenant"); tenant != "" {
		caller.Tenant = tenant
	}
	return caller, nil
}

func (catalogRig) Resolve(_ context.Context, _ store.Queries, _, ref string) (sandbox.Digest, error) {
	if ref != "host" {
		return "", fault.NotFound.Errorf("there is no image %q", ref)
	}
	return sandbox.HostImage, nil
}

func newCatalogRig(t *testing.T) catalogRig {
	r := catalogRig{t: t, db: stores.SQLite(t)}
	service, err := catalog.Open(t.Context(), r.db, config.Default(), r)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(httpapi.New(httpapi.Services{Authenticator: r, Store: r.db, Catalog: service, Log: slog.New(slog.DiscardHandler)}))
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

type catalogAnswer struct {
	http.Header
	t    *testing.T
	text string
}

// send demands a status. The headers are pairs of name and value.
func (r catalogRig) send(status int, route, body string, headers ...string) catalogAnswer {
	r.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(r.t.Context(), method, r.url+path, strings.NewReader(body))
	if err != nil {
		r.t.Fatal(err)
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != status {
		r.t.Fatalf("%s %.200s: got %d %s (%v), want %d", route, body, response.StatusCode, text, err, status)
	}
	return catalogAnswer{response.Header, r.t, string(text)}
}

func (a catalogAnswer) holds(parts ...string) catalogAnswer {
	a.t.Helper()
	for _, part := range parts {
		if !strings.Contains(a.text, part) {
			a.t.Errorf("%.2000s lacks %s", a.text, part)
		}
	}
	return a
}

func TestCatalogPublishesRevisions(t *testing.T) {
	r := newCatalogRig(t)
	for path, forms := range map[string][2]string{
		"/v1/classes":  {`"limits": {"memory_bytes": "4GiB"}`, `"limits": {"memory_bytes": 4294967296}`},
		"/v1/policies": {`"filesystem": {"upload_bytes": "4GiB"}`, `"filesystem": {"upload_bytes": 4294967296}`},
	} {
		first := r.send(201, "POST "+path, `{"name": "a", `+forms[0]+`}`).holds(`"revision":1`, `:4294967296`, `"built_in":false`)
		r.send(200, "POST "+path, `{"name": "a", `+forms[1]+`}`).holds(first.text)
		r.send(200, "POST "+path, r.send(200, "GET "+first.Get("Location"), "").text).holds(first.text)
		r.send(201, "POST "+path, `{"name": "a"}`)
		r.send(200, "GET "+path+"/a", "").holds(`"revision":2`)
		r.send(200, "GET "+path+"/a%401", "").holds(first.text)
		r.send(404, "GET "+path+"/a", "", "X-Tenant", "other")
		r.send(404, "DELETE "+path+"/a", "", "X-Tenant", "other")
		r.send(422, "GET "+path+"/a@latest", "")
		r.send(409, "DELETE "+path+"/default", "").holds("built in")
		r.send(204, "DELETE "+path+"/a", "")
		r.send(404, "GET "+path+"/a@1", "")
	}
}

func TestCatalogNamesTheFieldAtFault(t *testing.T) {
	r := newCatalogRig(t)
	for _, test := range []struct{ path, body, field, message string }{
		{"classes", ``, "name", "is missing"},
		{"classes", `{"name": "a", "kind": "Class"}`, "kind", "is not a field"},
		{"classes", `{"name": "a", "limits": {"memory": 1}}`, "limits.memory", "memory_bytes"},
		{"classes", `{"name": "a", "limits": {"memory_bytes": "lots"}}`, "limits.memory_bytes", "is not a size"},
		{"classes", `{"name": "a", "limits": {"memory_bytes": 1.5}}`, "limits.memory_bytes", "a whole number of bytes"},
		{"classes", `{"name": "a", "limits": {"memory_bytes": []}}`, "limits.memory_bytes", "a whole number of bytes"},
		{"classes", `{"name": "a", "limits": {"memory_bytes": 0}}`, "limits.memory_bytes", "is 0B"},
		{"policies", `{"name": "a", "network": {"destinations": "a.example.com:443"}}`, "network.destinations", "an array"},
		{"configurations", `{"id": "a", "class": "default", "policy": "default", "idle_timeout": 60}`, "idle_timeout", "a string"},
		{"configurations", `{"id": "a", "class": "nope", "policy": "default"}`, "class", "there is no class nope"},
	} {
		r.send(422, "POST /v1/"+test.path, test.body).holds(fmt.Sprintf(`"field":%q`, test.field), test.message)
	}
}

func TestCatalogGuardsConfigurationsWithETags(t *testing.T) {
	r := newCatalogRig(t)
	const spec, put = `{"id": "a", "class": "default", "policy": "interactive"}`, "PUT /v1/configurations/a"
	created := r.send(201, "POST /v1/configurations", spec).holds(`"class":"default@1"`, `"idle_timeout":"15m"`, `"maximum_lifetime":"24h"`)
	r.send(409, "POST /v1/configurations", spec)
	read := r.send(200, "GET "+created.Get("Location"), "").holds(`"etag":` + created.Get("ETag"))
	r.send(428, put, spec)
	r.send(412, put, spec, "If-Match", `"stale"`)
	r.send(412, put, spec, "If-Match", `""`)
	r.send(404, put, spec, "If-Match", "*", "X-Tenant", "other")
	r.send(422, put, `{"id": "b", "class": "default", "policy": "default"}`, "If-Match", "*")
	updated := r.send(200, put, read.text, "If-Match", `"stale", `+read.Get("ETag"))
	r.send(412, "DELETE /v1/configurations/a", "", "If-Match", read.Get("ETag"))
	r.send(204, "DELETE /v1/configurations/a", "", "If-Match", strings.Trim(updated.Get("ETag"), `"`))
	r.send(404, "DELETE /v1/configurations/a", "")
}

func TestCatalogRepeatsACreateWhoseReplyWasLost(t *testing.T) {
	r := newCatalogRig(t)
	const spec = `{"id": "a", "class": "default", "policy": "default"}`
	first := r.send(201, "POST /v1/configurations", spec, "Idempotency-Key", "k")

	// This leaves the operation as a crash after the commit would.
	operation, err := r.db.Operation(t.Context(), "acme", "ada", "k")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := r.db.PurgeOperations(t.Context(), operation.CreatedAt.AddDate(1, 0, 0)); err != nil {
		t.Fatal(err)
	}
	operation.Reply = nil
	if err := r.db.BeginOperation(t.Context(), operation); err != nil {
		t.Fatal(err)
	}

	if again := r.send(201, "POST /v1/configurations", spec, "Idempotency-Key", "k").holds(first.text); again.Get("Idempotent-Replayed") != "" {
		t.Error("the repeat never reached the service")
	}
	r.send(409, "POST /v1/configurations", spec, "Idempotency-Key", "another")
}

func TestCatalogAppliesFiles(t *testing.T) {
	r := newCatalogRig(t)
	const file = "kind: Configuration\nname: a\nclass: a\npolicy: default\n---\nkind: Class\nname: a\n"
	const created = `{"items":[{"kind":"Configuration","name":"a","outcome":"created"},{"kind":"Class","name":"a","revision":1,"outcome":"created"}]}`
	r.send(200, "POST /v1/apply?dry_run=true", file).holds(created)
	r.send(422, "POST /v1/apply?dry_run", file)
	r.send(422, "POST /v1/apply?dry_run=perhaps", file)
	r.send(422, "POST /v1/apply?file=dir/a.yaml", file+"image: nope\n").holds(`"message":"dir/a.yaml:8: image `, `"line":8`)
	r.send(422, "POST /v1/apply", "").holds(`"message":"body:1: `)
	r.send(422, "POST /v1/apply?file=a%1Bb", file).holds(`"field":"file"`)
	r.send(413, "POST /v1/apply", file+strings.Repeat("#", 1<<20))
	r.send(200, "POST /v1/apply", file, "Content-Type", "application/x-www-form-urlencoded").holds(created)
	r.send(409, "DELETE /v1/classes/a@1", "").holds(`"configurations":["a"]`)

	// What a read returns is a document too, once it has a kind.
	for kind, path := range map[string]string{"Class": "classes/a", "Configuration": "configurations/a"} {
		r.send(200, "POST /v1/apply", `{"kind": "`+kind+`", `+r.send(200, "GET /v1/"+path, "").text[1:]).holds(`"unchanged"`)
	}
	r.send(200, "POST /v1/apply", `{"kind": "Policy", `+r.send(201, "POST /v1/policies", `{"name": "a"}`).text[1:]).holds(`"unchanged"`)
}

func TestCatalogListsInPages(t *testing.T) {
	r := newCatalogRig(t)
	var classes []string
	for i := 1; i <= 11; i++ {
		r.send(201, "POST /v1/classes", fmt.Sprintf(`{"name": "b", "limits": {"pids_max": %d}}`, i))
		classes = append(classes, fmt.Sprint("b", i))
	}
	r.send(201, "POST /v1/configurations", `{"id": "default", "class": "b", "policy": "default"}`)
	for path, want := range map[string][]string{
		"classes?limit=2":        slices.Concat([]string{"assistant1"}, classes, []string{"default1", "interactive1"}),
		"classes?name=b&limit=5": classes,
		"configurations?limit=1": {"assistant0", "default0", "interactive0"},
	} {
		var got []string
		for cursor := new(""); cursor != nil && len(got) <= len(want); {
			var page struct {
				Items []struct {
					ID, Name string
					Revision int
				}
				NextCursor *string `json:"next_cursor"`
			}
			if err := json.Unmarshal([]byte(r.send(200, "GET /v1/"+path+"&cursor="+*cursor, "").text), &page, json.MatchCaseInsensitiveNames(true)); err != nil {
				t.Fatal(err)
			}
			for _, item := range page.Items {
				got = append(got, fmt.Sprint(item.ID+item.Name, item.Revision))
			}
			cursor = page.NextCursor
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", path, got, want)
		}
	}
	r.send(422, "GET /v1/classes?cursor=AAAA", "").holds(`"field":"cursor"`)
}

func TestCatalogIsDocumented(t *testing.T) {
	newCatalogRig(t).send(200, "GET /openapi.json", "").holds(
		`"ClassSpec":`, `"PolicySpec":`, `"ConfigurationSpec":`, `"ListClass":`, `"application/yaml"`, "A size, like 512MiB or 4GiB.")
}
