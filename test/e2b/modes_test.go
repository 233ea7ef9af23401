//go:build linux

package e2b

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/cluster"
	"github.com/glovebox-sh/glovebox/test/rig/issuer"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

const (
	startRequest = "POST /process.Process/Start"
	touch        = `{"process": {"cmd": "touch", "args": ["made"]}}`
)

func TestDevModeAndQuota(t *testing.T) {
	t.Parallel()
	server := product.Install(t).Serve(t, "limits: {memory_bytes: 256MiB, workspace_bytes: 32MiB}\nquota: {sandboxes_per_owner: 1}\n")
	anyone := server.With("X-API-Key", "e2b_00")
	b := createBox(t, anyone, nil)
	want(t, b.Caller, startRequest, touch, `"exitCode":0`, http.StatusOK)
	server.Expect(t, http.StatusOK, "GET "+b.signedURL("made"), nil)
	want(t, server.With("E2b-Sandbox-Id", b.id), "GET /health", "", "no access token", http.StatusUnauthorized)
	for name, value := range map[string]string{"Host": "rebound.example.test", "Origin": "https://page.example.test", "X-Forwarded-For": "203.0.113.9"} {
		want(t, anyone.With(name, value), "GET /v2/sandboxes", "", "auth_mode is dev", http.StatusForbidden)
		want(t, b.With(name, value), startRequest, touch, "auth_mode is dev", http.StatusForbidden)
		want(t, server.With(name, value), "GET "+b.signedURL("made"), "", "auth_mode is dev", http.StatusForbidden)
	}
	if full := want(t, anyone, "POST /sandboxes", "", "quota of 1 sandboxes", http.StatusTooManyRequests); full.Header.Get("Retry-After") == "" {
		t.Error("the SDKs are not told when to try again")
	}

	// A configuration of the tenant's may take a default template's name.
	anyone.Expect(t, http.StatusNoContent, "DELETE /sandboxes/"+b.id, nil)
	server.Expect(t, http.StatusOK, "POST /v1/apply", "kind: Configuration\nname: base\nclass: interactive\npolicy: interactive\n")
	own := createBox(t, anyone, object{"templateID": "base"})
	anyone.Expect(t, http.StatusOK, "GET /sandboxes/"+own.id, nil).Has(t, "templateID", "base")

	// The server's own node ends its sandboxes with it.
	server.Start(t)
	want(t, own.Caller, "GET /health", "", "has ended (shutdown)", http.StatusBadGateway)
}

func TestOIDCOnTwoReplicas(t *testing.T) {
	t.Parallel()
	provider, c := issuer.Start(t), cluster.Start(t, "", "")
	for _, replica := range c.Replicas {
		if outcome := product.Finish(t, replica.Command(t, "image", "import", "--name", "test", c.ImageArchive(t))); outcome.ExitCode != 0 {
			t.Fatalf("%+v", outcome)
		}
	}
	c.Configure(t, fmt.Sprintf("image: test\nauth_mode: oidc\noidc: {issuer: %q, audience: %s, ca_file: %q, tenant_claim: tid}\n", provider.URL, issuer.Audience, provider.CAFile))
	first, second := c.Replicas[0], c.Replicas[1]
	ann := first.With("X-API-Key", provider.Token(issuer.Claims{"tid": "acme", "sub": "ann", "scp": "sandbox.manage sandbox.execute workspace.read"}))
	// The second replica has read the tokens before this one exists.
	second.Expect(t, http.StatusUnauthorized, "GET "+box{token: "none"}.signedURL("made"), nil)

	b := createBox(t, ann, nil)
	want(t, b.Via(second), startRequest, touch, `"exitCode":0`, http.StatusOK)
	second.Expect(t, http.StatusOK, "GET "+b.signedURL("made"), nil)
	want(t, b.Via(second), "POST /filesystem.Filesystem/Remove", `{"path": "made"}`, "workspace.write", http.StatusForbidden)
	if again := connectBox(t, ann.Via(second), b.id); again.token != b.token {
		t.Error("the other replica gave another token")
	}
	want(t, ann.Via(second), "POST /sandboxes/"+b.id+"/timeout", `{"timeout": 0}`, "", http.StatusNoContent)
	want(t, b.Caller, "GET /health", "", "has ended (expired)", http.StatusBadGateway)
}
