//go:build linux

package e2b

import (
	"bytes"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

type route struct {
	request, body string
	scope         auth.Scope
}

// apiRoutes take a key. Those without a scope only ever refuse.
var apiRoutes = []route{
	{"POST /sandboxes", "", auth.SandboxManage},
	{"POST /v2/sandboxes", "", auth.SandboxManage},
	{"GET /v2/sandboxes", "", auth.SandboxRead},
	{"POST /sandboxes/ID/connect", "", auth.SandboxManage},
	{"POST /v2/sandboxes/ID/connect", "", auth.SandboxManage},
	{"GET /sandboxes/ID", "", auth.SandboxRead},
	{"DELETE /sandboxes/ID", "", auth.SandboxManage},
	{"POST /sandboxes/ID/timeout", `{"timeout": 0}`, auth.SandboxManage},
	{"POST /sandboxes/ID/pause", "", ""},
	{"GET /sandboxes/ID/metrics", "", ""},
	{"PUT /sandboxes/ID/other", "", ""},
	{"GET /snapshots", "", ""},
	{"POST /v3/templates", "", ""},
	{"GET /volumes/a", "", ""},
	{"GET /secrets", "", ""},
}

// sandboxRoutes take a token.
var sandboxRoutes = []route{
	{"GET /health", "", ""},
	{"POST /process.Process/Start", `{"process": {"cmd": "true"}}`, auth.SandboxExecute},
	{"POST /process.Process/Connect", "{}", auth.SandboxExecute},
	{"POST /process.Process/List", "{}", auth.SandboxExecute},
	{"POST /process.Process/Update", "{}", auth.SandboxExecute},
	{"POST /process.Process/SendInput", "{}", auth.SandboxExecute},
	{"POST /process.Process/StreamInput", `{"start": {}}`, auth.SandboxExecute},
	{"POST /process.Process/CloseStdin", "{}", auth.SandboxExecute},
	{"POST /process.Process/SendSignal", `{"signal": 9}`, auth.SandboxExecute},
	{"POST /execute", `{"code": "1"}`, auth.SandboxExecute},
	{"GET /contexts", "", auth.SandboxExecute},
	{"POST /contexts", "", auth.SandboxExecute},
	{"DELETE /contexts/a", "", auth.SandboxExecute},
	{"POST /contexts/a/restart", "", auth.SandboxExecute},
	{"GET /files?path=a", "", auth.WorkspaceRead},
	{"POST /files?path=a", "", auth.WorkspaceWrite},
	{"POST /filesystem.Filesystem/Stat", `{"path": "a"}`, auth.WorkspaceRead},
	{"POST /filesystem.Filesystem/ListDir", `{"path": ".", "depth": 1}`, auth.WorkspaceRead},
	{"POST /filesystem.Filesystem/MakeDir", `{"path": "a"}`, auth.WorkspaceWrite},
	{"POST /filesystem.Filesystem/Remove", `{"path": "a"}`, auth.WorkspaceWrite},
	{"POST /filesystem.Filesystem/Move", `{"source": "a", "destination": "b"}`, auth.WorkspaceWrite},
	{"POST /filesystem.Filesystem/WatchDir", `{"path": "."}`, auth.WorkspaceRead},
	{"POST /filesystem.Filesystem/CreateWatcher", `{"path": "."}`, auth.WorkspaceRead},
	{"POST /filesystem.Filesystem/GetWatcherEvents", `{"watcherId": "a"}`, ""},
	{"POST /filesystem.Filesystem/RemoveWatcher", `{"watcherId": "a"}`, ""},
}

func flipped(credential string) string {
	if strings.HasSuffix(credential, "0") {
		return credential[:len(credential)-1] + "1"
	}
	return credential[:len(credential)-1] + "0"
}

func testAccess(t *testing.T, server *product.Server) {
	admin, rival := server.NewKey(t, "walk", "--owner", "boss", "--scope", "admin"), server.NewKey(t, "rival", "--scope", "admin")
	newKey := func(owner string, scopes ...auth.Scope) (key *product.Caller, id string) {
		made := admin.Expect(t, http.StatusCreated, "POST /v1/keys", object{"owner": owner, "scopes": scopes})
		return server.With("Authorization", "Bearer "+made.Get("secret")), made.Get("id")
	}
	without := map[auth.Scope]*product.Caller{}
	for _, scope := range auth.DefaultScopes() {
		without[scope], _ = newKey("ann", slices.DeleteFunc(auth.DefaultScopes(), func(other auth.Scope) bool { return other == scope })...)
	}
	ann, annID := newKey("ann", auth.DefaultScopes()...)
	bob, _ := newKey("bob", auth.DefaultScopes()...)
	const value = "heliotrope-value"
	mine, theirs := createBox(t, ann, object{"envVars": object{"COLOR": value}}), createBox(t, rival, nil)
	everyRoute := func(t *testing.T, caller *product.Caller, text string, statuses ...int) {
		t.Helper()
		for _, r := range sandboxRoutes {
			want(t, caller, r.request, r.body, text, statuses...)
		}
	}

	t.Run("routes with a key", func(t *testing.T) {
		for _, r := range apiRoutes {
			request := strings.Replace(r.request, "ID", mine.id, 1)
			for _, caller := range []*product.Caller{server.Caller, server.With("X-API-Key", flipped(keyOf(ann))), server.With("X-API-Key", mine.token), mine.Caller} {
				want(t, caller, request, r.body, `"code":401`, http.StatusUnauthorized)
			}
			if r.scope == "" {
				want(t, ann, request, r.body, "Glovebox does not support", http.StatusBadRequest)
				continue
			}
			want(t, without[r.scope], request, r.body, string(r.scope), http.StatusForbidden)
			for _, stranger := range []*product.Caller{rival, bob} {
				if request != r.request {
					want(t, stranger, request, r.body, `"code":404`, http.StatusNotFound)
				} else if r.scope == auth.SandboxRead && strings.Contains(string(stranger.Expect(t, http.StatusOK, request, nil)), mine.id) {
					t.Error("a stranger's list has the sandbox")
				}
			}
		}
		want(t, ann, "GET /v2/sandboxes", "", mine.id, http.StatusOK)
	})
	t.Run("routes with a token", func(t *testing.T) {
		named := server.With("E2b-Sandbox-Id", mine.id)
		for _, caller := range []*product.Caller{
			named, named.With("X-Access-Token", flipped(mine.token)), named.With("E2B-Traffic-Access-Token", flipped(mine.token)),
			named.With("X-Access-Token", theirs.token), named.With("X-Access-Token", keyOf(ann)), named.With("X-API-Key", keyOf(ann)),
		} {
			everyRoute(t, caller, "access token", http.StatusUnauthorized)
		}
		for _, r := range sandboxRoutes {
			if r.scope != "" {
				caller := connectBox(t, without[r.scope], mine.id).Caller
				if strings.HasPrefix(r.request, "POST /files?") {
					caller.With("Content-Type", "application/octet-stream").Expect(t, http.StatusForbidden, r.request, "")
				} else {
					want(t, caller, r.request, r.body, string(r.scope), http.StatusForbidden)
				}
			}
		}
		want(t, mine.With("E2b-Sandbox-Port", "3000"), "GET /health", "", "does not support reaching a sandbox's ports", http.StatusBadRequest)
	})
	t.Run("a token is nothing on /v1", func(t *testing.T) {
		for _, caller := range []*product.Caller{mine.Caller, server.With("X-API-Key", mine.token), mine.With("Authorization", "Bearer "+mine.token)} {
			caller.Expect(t, http.StatusUnauthorized, "POST /v1/sandboxes/"+mine.id+"/commands", object{"shell": "true"})
			caller.Expect(t, http.StatusUnauthorized, "POST /mcp", nil)
		}
	})
	t.Run("what the SDKs here don't send", func(t *testing.T) {
		const service = "POST /process.Process/"
		start := `{"process": {"cmd": "sh", "args": ["-c", "trap 'exit 5' TERM; sleep 600 & touch ready; wait"]}, "tag": "web"}`
		ended := make(chan product.Reply)
		go func() { ended <- send(t, mine.Caller, service+"Start", start) }()
		product.Eventually(func() bool { return mine.Do(t, "GET /files?path=ready", nil).Status == http.StatusOK })
		want(t, mine.Caller, service+"List", "{}", `"tag":"web"`, http.StatusOK)
		want(t, mine.Caller, service+"SendSignal", `{"process": {"tag": "other"}, "signal": 15}`, `tag \"other\"`, http.StatusNotFound)
		want(t, mine.Caller, service+"SendSignal", `{"process": {"tag": "web"}, "signal": "SIGNAL_SIGTERM"}`, "{}", http.StatusOK)
		contains(t, (<-ended).Body, `"exitCode":5`)

		want(t, mine.Caller, service+"SendSignal", `{"signal": 1}`, "give SIGNAL_SIGTERM or", http.StatusBadRequest)
		want(t, mine.Caller, service+"List", `{"all": true}`, "all is not a field", http.StatusBadRequest)
		want(t, mine.Caller, service+"Other", "{}", "does not support the route", http.StatusBadRequest)
		want(t, mine.Caller, service+"StreamInput", `{"data": {}}`, "before the start event", http.StatusBadRequest)
		want(t, mine.Caller, service+"SendInput", strings.Repeat(" ", 24<<20+1), "the body is over 24MiB", http.StatusBadRequest)
		want(t, ann, "POST /sandboxes", strings.Repeat(" ", 1<<20+1), "the body is over", http.StatusRequestEntityTooLarge)
		want(t, ann, "POST /sandboxes", `{"gpu": 1}`, "gpu is not a field", http.StatusBadRequest)
		// Python's lists repeat a parameter, and its interpreter's requests have nulls.
		want(t, ann, "GET /v2/sandboxes?state=paused&state=running", "", mine.id, http.StatusOK)
		want(t, mine.Caller, "POST /execute", `{"code": "'é'", "context_id": null, "language": null, "env_vars": null}`, `"text":"'\u00e9'"`, http.StatusOK)
	})
	t.Run("the audit trail", func(t *testing.T) {
		want(t, ann, "POST /sandboxes/"+mine.id+"/timeout", `{"timeout": 900}`, "", http.StatusNoContent)
		for eventType, pairs := range map[string][]string{
			"sandbox.created":      {"items.0.details.timeout_seconds", "300", "items.0.details.env", `["COLOR"]`},
			"sandbox.token_issued": nil,
			"process.started":      {"items.0.details.argv.0", "sh"},
			"process.signalled":    {"items.0.details.signal", "SIGTERM"},
			"cell.started":         {"items.0.details.code", "'é'"},
			"sandbox.timeout_set":  nil,
		} {
			events := ann.Expect(t, http.StatusOK, "GET /v1/sandboxes/"+mine.id+"/events?type="+eventType, nil)
			events.Has(t, append(pairs, "items.0.actor", "ann")...)
			contains(t, events, annID)
		}
	})
	t.Run("no secret is kept", func(t *testing.T) {
		places := map[string][]byte{"the log": []byte(server.Log()), "the trail": []byte(admin.Expect(t, http.StatusOK, "GET /v1/events?limit=1000", nil))}
		databases, _ := fs.Glob(os.DirFS(server.DataDir), "glovebox.db*")
		var all []byte
		for _, name := range databases {
			content, _ := os.ReadFile(filepath.Join(server.DataDir, name)) // The check below shows that it was read.
			all = append(all, content...)
		}
		if places["the database"] = all; !bytes.Contains(all, []byte(mine.id)) {
			t.Fatal("the sandbox is not in the database's files")
		}
		for place, content := range places {
			if bytes.Contains(content, []byte(value)) || bytes.Contains(content, []byte(mine.token[len(mine.token)-32:])) {
				t.Errorf("%s has the variable's value, or the token", place)
			}
		}
	})
	t.Run("a token ends with its key, and with its sandbox", func(t *testing.T) {
		if again := connectBox(t, ann, mine.id); again.token != mine.token {
			t.Error("the same caller got another token")
		}
		bosses := connectBox(t, admin, mine.id)
		server.Expect(t, http.StatusOK, "GET "+mine.signedURL("ready"), nil)
		admin.Expect(t, http.StatusNoContent, "DELETE /v1/keys/"+annID, nil)
		everyRoute(t, mine.Caller, "revoked", http.StatusUnauthorized)
		server.Expect(t, http.StatusUnauthorized, "GET "+mine.signedURL("ready"), nil)

		server.Expect(t, http.StatusOK, "GET "+bosses.signedURL("ready"), nil)
		admin.Expect(t, http.StatusNoContent, "DELETE /sandboxes/"+mine.id, nil)
		for _, r := range sandboxRoutes {
			if !strings.HasPrefix(r.request, "POST /files?") {
				want(t, bosses.Caller, r.request, r.body, "was not found", http.StatusBadGateway, http.StatusServiceUnavailable)
			}
		}
		want(t, server.Caller, "GET "+bosses.signedURL("ready"), "", "", http.StatusBadGateway, http.StatusUnauthorized)
	})
	rival.Expect(t, http.StatusNoContent, "DELETE /sandboxes/"+theirs.id, nil)
}
