//go:build linux

package client_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/test/rig/product"
	"github.com/glovebox-sh/glovebox/test/rig/registry"
)

// world is one server, and the client of a tenant's administrator.
type world struct {
	*client.Client

	key      string
	registry *registry.Registry

	mu   sync.Mutex
	sent []*http.Request
}

// RoundTrip notes each request that succeeds.
func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := http.DefaultTransport.RoundTrip(r)
	if err == nil && response.StatusCode/100 == 2 {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.sent = append(w.sent, r)
	}
	return response, err
}

// The operations that the client has no use for, and why.
var leftOut = map[string]string{
	"checkLive":                 "it is for an orchestrator; Ready says more",
	"executeCommand":            "it is another path for runCommandInConversation",
	"answerCallInConversation":  "a call is answered at its command's own sandbox",
	"uploadFiles":               "forms are for browsers; WriteFile streams",
	"uploadFilesInConversation": "the same",
}

func TestClient(t *testing.T) {
	w := &world{registry: registry.Start(t)}
	installation := product.Install(t)
	installation.ImportImage(t)
	server := installation.Serve(t, fmt.Sprintf(`
auth_mode: token
image: test
egress: {mode: allowlist, destinations: ["api.example.com:443"]}
delegates: [{tenant: acme, owner: default}]
registries: [{registry: %q, tenants: [acme]}]
`, w.registry.Host))
	admin := server.NewKey(t, "acme", "--scope", "admin")
	w.key = strings.TrimPrefix(admin.Header.Get("Authorization"), "Bearer ")
	t.Setenv("GLOVEBOX_SERVER", server.URL)
	t.Setenv("GLOVEBOX_API_KEY", w.key)
	w.Client = must(client.FromEnvironment(client.WithHTTPClient(&http.Client{Transport: w})))(t)
	succeed(t, w.Ready(t.Context()))

	tests := map[string]func(*testing.T){
		"sandboxes": w.testSandboxes, "conversations": w.testConversations, "leases": w.testLeases,
		"lost replies": w.testLostReplies, "catalog": w.testCatalog, "images": w.testImages, "keys": w.testKeys,
		"artifacts": w.testArtifacts, "approvals": w.testApprovals, "tools": w.testTools, "bridge": w.testBridge,
		"interactive": w.testInteractive,
	}
	var ran int
	for name, test := range tests {
		t.Run(name, func(t *testing.T) { ran++; test(t) })
	}
	// With -run, only some of the requests have been made.
	if ran == len(tests) && !t.Failed() {
		w.checkEveryOperationWasUsed(t, admin)
	}
}

func (w *world) checkEveryOperationWasUsed(t *testing.T, caller *product.Caller) {
	var paths map[string]map[string]struct{ OperationID string }
	succeed(t, json.Unmarshal([]byte(caller.Expect(t, http.StatusOK, "GET /openapi.json", nil).Get("paths")), &paths))
	mux, unused := http.NewServeMux(), map[string]string{}
	for path, operations := range paths {
		for method, operation := range operations {
			pattern := strings.ToUpper(method) + " " + path
			mux.Handle(pattern, http.NotFoundHandler())
			unused[pattern] = operation.OperationID
		}
	}
	for _, r := range w.sent {
		_, pattern := mux.Handler(r)
		delete(unused, pattern)
	}
	excused := maps.Clone(leftOut)
	for pattern, id := range unused {
		if excused[id] == "" {
			t.Errorf("the client never made %s (%s); add it and test it, or name it in leftOut", pattern, id)
		}
		delete(excused, id)
	}
	equal(t, "what is in leftOut without need", excused, map[string]string{})
}

// must returns a function, as a call with two results can't have another argument beside it.
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		succeed(t, err)
		return value
	}
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func fails(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("the error is %#v, want %v", err, want)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if got, want := fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want); got != want {
		t.Errorf("%s: got %.400s, want %.400s", what, got, want)
	}
}

// each returns one thing about every item of a list.
func each[T any](t *testing.T, items iter.Seq2[*T, error], about func(*T) string) (all []string) {
	t.Helper()
	for item, err := range items {
		succeed(t, err)
		all = append(all, about(item))
	}
	return all
}
