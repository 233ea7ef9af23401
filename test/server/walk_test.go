//go:build linux

package server

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/registry"
)

// TestTenants shares a server that asks for API keys. Each subtest has tenants of its own.
func TestTenants(t *testing.T) {
	t.Parallel()
	install, images := product.Install(t), registry.StartPrivate(t, "user", "password")
	install.ImportImage(t)
	server := install.NewServer(t)
	server.Env = []string{"REGISTRY_PASSWORD=password"}
	server.Settings = roomy + fmt.Sprintf(`auth_mode: token
image: test
delegates: [{tenant: agency, owner: gateway}]
registries: [{registry: %q, username: user, password: "env:REGISTRY_PASSWORD", tenants: ["*"]}]
`, images.Host)
	server.Start(t)
	admin := func(t *testing.T, tenant string) *product.Caller { return server.NewKey(t, tenant, "--scope", "admin") }
	d := holdToDocument(t, admin(t, "reader"))
	pullable := images.Push(t, "tiny:1", registry.Image(t, nil, registry.Layer(t, map[string]string{"bin/sh": ""}))).Ref
	// Making a key writes the settings file, so they are made one at a time.
	walked, stranger, careless := &tenant{admin: admin(t, "acme"), pullable: pullable}, admin(t, "rival"), &tenant{admin: admin(t, "careless"), pullable: pullable}
	team, agency, scripts := admin(t, "team"), admin(t, "agency"), admin(t, "scripts")

	for name, test := range map[string]func(*testing.T){
		"document":  func(t *testing.T) { testDocument(t, d) },
		"walk":      func(t *testing.T) { testWalk(t, d, server.Caller, walked, stranger) },
		"bad input": func(t *testing.T) { testBadInput(t, d, careless) },
		"owners":    func(t *testing.T) { testOwners(t, team) },
		"scripts":   func(t *testing.T) { testBridgeScopes(t, scripts) },
		"delegates": func(t *testing.T) { testDelegates(t, agency) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// newKey has an administrator make a key, and returns a caller that presents it.
func newKey(t *testing.T, admin *product.Caller, request object) *product.Caller {
	t.Helper()
	return admin.With("Authorization", "Bearer "+admin.Expect(t, http.StatusCreated, "POST /v1/keys", request).Get("secret"))
}

// beginsOwn holds the operations in whose path a new name makes a thing of the caller's own.
var beginsOwn = []string{
	"claimLease", "executeCommand", "runCommandInConversation", "writeFileInConversation", "uploadFilesInConversation",
	"makeDirectoryInConversation", "makeLinkInConversation", "callSandboxRunCommandInConversation",
	"callWorkspaceWriteTextInConversation", "callWorkspaceListFilesInConversation",
	"startProcessInConversation", "runCellInConversation", "createContextInConversation",
	"callSandboxRunCellInConversation", "callSandboxStartProcessInConversation", "callSandboxListProcessesInConversation",
}

// testWalk sends the same request for each operation from callers who must not
// succeed, and last from its owner, who must. The stranger is an administrator,
// and its owner has the same name: only the tenant differs.
func testWalk(t *testing.T, d *document, nobody *product.Caller, owner *tenant, stranger *product.Caller) {
	keys := map[string]*product.Caller{}
	with := func(scopes []auth.Scope) *product.Caller {
		if name := fmt.Sprint(scopes); keys[name] == nil {
			keys[name] = newKey(t, owner.admin, object{"scopes": scopes})
		}
		return keys[fmt.Sprint(scopes)]
	}
	without := func(scopes ...auth.Scope) *product.Caller {
		return with(slices.DeleteFunc(auth.Scopes(), func(s auth.Scope) bool { return s == auth.Admin || slices.Contains(scopes, s) }))
	}
	// The stranger's own things may have the names that it gave them.
	var strangersOwn string
	owner.furnish(t)
	for _, o := range d.operations {
		t.Run(o.ID, func(t *testing.T) {
			e := owner.example(t, o)
			if o.isHealth() {
				nobody.Expect(t, http.StatusOK, e.line(), nil)
				return
			}
			if len(o.Security) == 0 || len(o.Security[0]["bearer"]) == 0 {
				t.Fatalf("it must name a scope, and has %v", o.Security)
			}
			// It takes all of the scopes of any one entry.
			var others []auth.Scope
			for _, entry := range o.Security[1:] {
				others = append(others, entry["bearer"]...)
			}
			scopes, lacking := o.Security[0]["bearer"], map[auth.Scope]*product.Caller{}
			for _, scope := range scopes {
				lacking[scope] = without(append(others, scope)...)
			}
			enough, before := with(scopes), owner.state(t)
			if o.method != http.MethodGet {
				defer owner.furnish(t)
			}
			refuse(t, e.by(nobody), http.StatusUnauthorized, "Unauthenticated", e.line(), e.body)
			for scope, caller := range lacking {
				refuse(t, e.by(caller), http.StatusForbidden, "Forbidden", e.line(), e.body).Has(t, "details.scope", string(scope))
			}

			seen, want := e.send(t, stranger), "404"
			if !strings.Contains(o.path, "{") || slices.Contains(beginsOwn, o.ID) {
				want = "2"
			}
			if !strings.HasPrefix(fmt.Sprint(seen.Status), want) {
				t.Errorf("another tenant got %d: %s", seen.Status, seen.Body)
			}
			for _, secret := range owner.secrets() {
				if strings.Contains(string(seen.Body), secret) && !strings.Contains(strangersOwn+e.line()+e.body, secret) {
					t.Errorf("another tenant has seen %q, in %s", secret, seen.Body)
				}
			}
			if o.method != http.MethodGet && want != "404" {
				strangersOwn += e.line() + e.body
				stranger.Do(t, "DELETE /v1/conversations/"+owner.conversation, nil)
				stranger.Do(t, "DELETE /v1/conversations/"+owner.busyConversation, nil)
			}
			owner.wantState(t, before)

			if reply := e.send(t, enough); reply.Status/100 != 2 {
				t.Errorf("its owner, with the scopes %s, got %d: %s", scopes, reply.Status, reply.Body)
			}
		})
	}

	t.Run("what is no operation", func(t *testing.T) {
		for _, request := range []string{"GET /openapi.json", "GET /", "GET /v1/nothing", "PATCH /v1/sandboxes", "GET /health/live/../../v1/sandboxes"} {
			refuse(t, nobody, http.StatusUnauthorized, "Unauthenticated", request, nil)
		}
		if got := nobody.Do(t, "GET /v1/sandboxes", nil).Header.Get("WWW-Authenticate"); got != "Bearer" {
			t.Errorf("WWW-Authenticate is %q", got)
		}
	})
	t.Run("another tenant's names in a body", func(t *testing.T) {
		name := owner.name
		for _, attempt := range []struct {
			path string
			body object
		}{
			{"sandboxes", object{"configuration_id": name}},
			{"sandboxes", object{"run_id": name, "lease_epoch": 1}},
			{"classes", object{"name": "mine", "image": owner.image}},
			{"configurations", object{"id": "mine", "class": name, "policy": "default"}},
			{"configurations", object{"id": "mine", "class": "default", "policy": name}},
		} {
			if reply := stranger.Do(t, "POST /v1/"+attempt.path, attempt.body); reply.Status != http.StatusNotFound && reply.Status != http.StatusUnprocessableEntity {
				t.Errorf("%v got %d: %s", attempt, reply.Status, reply.Body)
			}
			owner.admin.Expect(t, http.StatusCreated, "POST /v1/"+attempt.path, attempt.body)
			owner.admin.Do(t, "DELETE /v1/configurations/mine", nil)
		}
	})
}
