package httpapi

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/test/rig/issuer"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

// keyService is the API in auth_mode oidc, where both kinds of credential work.
type keyService struct {
	*testing.T
	handler http.Handler
	db      *store.Store
	logged  *bytes.Buffer
	// admin and stranger are the tokens of administrators of two tenants. The first is a delegate.
	admin, stranger string
}

func TestKeyRoutes(t *testing.T) {
	provider := issuer.Start(t)
	settings := config.Default()
	settings.AuthMode, settings.OIDC, settings.Delegates = config.OIDCAuth, provider.Settings(), []config.Delegate{{Tenant: "acme", Owner: "root"}}
	stores.Each(t, func(t *testing.T, open stores.Open) {
		for name, test := range map[string]func(keyService){
			"life": keyService.testLife, "refusals": keyService.testRefusals, "repeats": keyService.testRepeats, "pages": keyService.testPages,
		} {
			t.Run(name, func(t *testing.T) {
				s := keyService{
					T: t, db: open(t), logged: &bytes.Buffer{},
					admin:    provider.Token(issuer.Claims{"tid": "acme", "sub": "root", "roles": "admin"}),
					stranger: provider.Token(issuer.Claims{"tid": "other", "sub": "root", "roles": "admin"}),
				}
				keys, log := auth.NewKeys(s.db), slog.New(slog.NewTextHandler(s.logged, &slog.HandlerOptions{Level: slog.LevelDebug}))
				authenticator, err := auth.New(settings, keys, log)
				if err != nil {
					t.Fatal(err)
				}
				s.handler = New(Services{Authenticator: authenticator, Keys: keys, Store: s.db, Log: log})
				test(s)
			})
		}
	})
}

// send takes a request as "GET /path", and headers as pairs of name and value.
func (s keyService) send(credential, line, body string, headers ...string) (int, string) {
	method, path, _ := strings.Cut(line, " ")
	request, recorder := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+credential)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	s.handler.ServeHTTP(recorder, request)

	return recorder.Code, recorder.Body.String()
}

func (s keyService) expect(status int, part, credential, line, body string, headers ...string) string {
	s.Helper()
	got, text := s.send(credential, line, body, headers...)
	if got != status || !strings.Contains(text, part) {
		s.Fatalf("%s %s: got %d %s, want %d with %s", line, body, got, text, status, part)
	}
	return text
}

func (s keyService) decode(text string, into any) {
	s.Helper()
	if err := json.Unmarshal([]byte(text), into); err != nil {
		s.Fatal(err)
	}
}

func (s keyService) create(body string, headers ...string) (key createdKey) {
	s.Helper()
	s.decode(s.expect(201, `"secret":"gbx_`, s.admin, "POST /v1/keys", body, headers...), &key)
	return key
}

func (s keyService) testLife() {
	key := s.create(`{"name": "ci", "owner": "ada", "scopes": ["admin"], "expires_at": "2099-01-01T01:00:00+01:00"}`, idempotencyHeader, "k")
	path := "/v1/keys/" + key.ID
	shown := s.expect(200, `"name":"ci","tenant":"acme","owner":"ada","scopes":["admin"]`, key.Secret, "GET "+path, "")
	shown += s.expect(200, `"expires_at":"2099-01-01T00:00:00Z","revoked_at":null`, key.Secret, "GET /v1/keys", "")
	shown += s.expect(404, "no key with that id", key.Secret, "DELETE /v1/keys/"+key.Secret, "")
	s.expect(204, "", key.Secret, "DELETE "+path, "")
	s.expect(204, "", s.admin, "DELETE "+path, "")
	shown += s.expect(401, "revoked", key.Secret, "GET "+path, "")
	s.expect(200, `"revoked_at":"2`, s.admin, "GET "+path, "")

	operation, err := s.db.Operation(s.Context(), "acme", "root", "k")
	if err != nil {
		s.Fatal(err)
	}
	shown += fmt.Sprint(operation.Reply, s.logged)
	if strings.Contains(shown, key.Secret[len(key.Secret)-12:]) || strings.Contains(shown, s.admin[len(s.admin)-12:]) {
		s.Errorf("a credential was kept or shown: %s", shown)
	}
	s.db.Close()
	s.expect(503, "database", key.Secret, "GET "+path, "")
}

func (s keyService) testRefusals() {
	key := s.create("")
	path := "/v1/keys/" + key.ID
	for _, line := range []string{"POST /v1/keys", "GET /v1/keys", "GET " + path, "DELETE " + path} {
		s.expect(401, "no credential", "", line, "")
		s.expect(403, "lacks the scope admin", key.Secret, line, "")
		s.expect(403, "on a user's behalf", s.admin, line, "", "X-User-Identity", "ada")
		s.expect(403, "only a delegate", s.stranger, line, "", "X-User-Identity", "ada")
	}
	s.expect(404, "NotFound", s.stranger, "GET "+path, "")
	s.expect(404, "NotFound", s.stranger, "DELETE "+path, "")
	s.expect(200, `"items":[]`, s.stranger, "GET /v1/keys", "")
	for body, field := range map[string]string{
		`{"tenant": "other"}`: "tenant", `{"scopes": []}`: "scopes", `{"scopes": "admin"}`: "scopes", `{"scopes": ["root"]}`: "scopes[0]",
		`{"expires_at": "soon"}`: "expires_at", `{"expires_at": "2001-01-01T00:00:00Z"}`: "expires_at", `{"secret": "mine"}`: "secret",
	} {
		s.expect(422, `"field":"`+field+`"`, s.admin, "POST /v1/keys", body)
	}
	if got := s.listAll(); !slices.Equal(got, []string{key.ID}) {
		s.Errorf("the keys are %v, want only %s", got, key.ID)
	}
	s.expect(200, `"expires_at":null,"revoked_at":null`, s.admin, "GET "+path, "")
}

func (s keyService) testRepeats() {
	// A mistake leaves the Idempotency-Key free for its correction.
	s.expect(422, "scopes", s.admin, "POST /v1/keys", `{"scopes": []}`, idempotencyHeader, "k")
	key := s.create("{}", idempotencyHeader, "k")
	for range 3 {
		s.expect(409, `"id":"`+key.ID+`"`, s.admin, "POST /v1/keys", "{}", idempotencyHeader, "k")
	}

	statuses := make([]int, 8)
	var racers sync.WaitGroup
	for i := range statuses {
		racers.Go(func() { statuses[i], _ = s.send(s.admin, "POST /v1/keys", "{}", idempotencyHeader, "raced") })
	}
	racers.Wait()
	if slices.Sort(statuses); !slices.Equal(statuses, []int{201, 409, 409, 409, 409, 409, 409, 409}) || len(s.listAll()) != 2 {
		s.Errorf("the statuses are %v, and the keys %v; want one more key", statuses, s.listAll())
	}
}

func (s keyService) testPages() {
	var want []string
	for range 5 {
		want = append(want, s.create("").ID)
	}
	if got := s.listAll(); !slices.Equal(got, want) {
		s.Errorf("got %v, want %v", got, want)
	}
	var document struct {
		Components struct {
			Schemas map[string]struct{ Required []string }
		}
	}
	s.decode(s.expect(200, "revokeKey", s.admin, "GET /openapi.json", ""), &document)
	if required := document.Components.Schemas["CreatedKey"].Required; !slices.Contains(required, "id") || !slices.Contains(required, "secret") {
		s.Errorf("a new key is documented as having only %v", required)
	}
}

func (s keyService) listAll() (ids []string) {
	for cursor := new(""); cursor != nil; {
		var page list[Key]
		s.decode(s.expect(200, "", s.admin, "GET /v1/keys?limit=2&cursor="+*cursor, ""), &page)
		for _, key := range page.Items {
			ids = append(ids, key.ID)
		}
		cursor = page.NextCursor
	}
	return ids
}
