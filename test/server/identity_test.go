//go:build linux

package server

import (
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/test/rig/certs"
	"github.com/glovebox-sh/glovebox/test/rig/issuer"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

func owners(t *testing.T, c *product.Caller) []string {
	t.Helper()
	return c.Expect(t, http.StatusOK, "GET /v1/sandboxes", nil).Each("owner")
}

func testOwners(t *testing.T, admin *product.Caller) {
	key := admin.Expect(t, http.StatusCreated, "POST /v1/keys", object{"owner": "ann"})
	ann, bob := admin.With("Authorization", "Bearer "+key.Get("secret")), newKey(t, admin, object{"owner": "bob"})
	const conversation = "/v1/conversations/chat"
	box := "/v1/sandboxes/" + ann.With("Idempotency-Key", "k").Shell(t, conversation, "echo ann > f").Get("sandbox_id")
	ann.Expect(t, http.StatusCreated, "POST /v1/runs/job/lease", nil)
	for _, request := range []string{
		"GET " + box, "DELETE " + box, "GET " + box + "/events", "GET " + file(box, "f"), "GET " + file(conversation, "f"), "DELETE " + conversation, "GET /v1/runs/job/lease",
	} {
		refuse(t, bob, http.StatusNotFound, "NotFound", request, nil)
	}
	wantList(t, bob.Expect(t, http.StatusOK, "GET /v1/events", nil).Each("owner"))
	// Neither the conversation's name nor the Idempotency-Key is shared.
	bob.With("Idempotency-Key", "k").Shell(t, conversation, "ls").Has(t, "stdout", "")
	wantList(t, owners(t, ann), "ann")
	wantList(t, owners(t, bob), "bob")
	wantList(t, owners(t, admin), "ann", "bob")

	wantFile(t, admin, box, "f", "ann\n")
	ann.Expect(t, http.StatusOK, "GET "+box+"/events?type=file.read", nil).Has(t, "items.0.owner", "ann", "items.0.actor", "default")

	admin.Expect(t, http.StatusNoContent, "DELETE /v1/keys/"+key.Get("id"), nil)
	refuse(t, ann, http.StatusUnauthorized, "Unauthenticated", "GET "+box, nil)
	refuse(t, bob.With("Authorization", bob.Header.Get("Authorization")+"x"), http.StatusUnauthorized, "Unauthenticated", "GET /v1/sandboxes", nil)
	wantFile(t, newKey(t, admin, object{"owner": "ann"}), conversation, "f", "ann\n")
}

func testDelegates(t *testing.T, admin *product.Caller) {
	const header = "X-User-Identity"
	gateway := newKey(t, admin, object{"owner": "gateway", "scopes": []string{"admin"}})
	box := create(t, gateway.With(header, "ann"), "default")
	ann := newKey(t, admin, object{"owner": "ann"})
	ann.Expect(t, http.StatusOK, "GET "+box+"/events", nil).Has(t, "items.0.type", "sandbox.created", "items.0.owner", "ann", "items.0.actor", "gateway")
	// It sees what its user would, although it is an administrator.
	refuse(t, gateway.With(header, "bob"), http.StatusNotFound, "NotFound", "GET "+box, nil)
	refuse(t, gateway.With(header, ""), http.StatusUnprocessableEntity, "ValidationError", "GET "+box, nil)
	refuse(t, admin.With(header, "ann"), http.StatusForbidden, "Forbidden", "GET "+box, nil)
}

func testDevMode(t *testing.T, c *product.Caller) {
	port := c.URL[strings.LastIndex(c.URL, ":"):]
	for _, header := range [][2]string{
		{"Host", "rebound.example.test" + port},
		{"Origin", "http://page.example.test"},
		{"Origin", "null"},
		{"Origin", "http://127.0.0.1:1"},
		{"Sec-Fetch-Site", "cross-site"},
		{"X-Forwarded-For", "192.0.2.7"},
	} {
		for _, request := range []string{"POST /v1/sandboxes", "GET /v1/sandboxes", "GET /openapi.json"} {
			refuse(t, c.With(header[0], header[1]), http.StatusForbidden, "Forbidden", request, nil)
		}
	}
	c.With("Origin", c.URL).Expect(t, http.StatusOK, "GET /v1/sandboxes", nil)
	c.With("Host", "localhost"+port).Expect(t, http.StatusOK, "GET /v1/sandboxes", nil)
}

func TestOIDCOverTLS(t *testing.T) {
	t.Parallel()
	install, provider, authority := product.Install(t), issuer.Start(t), certs.NewAuthority(t, t.TempDir())
	install.ImportImage(t)
	pair, server := authority.Issue(t), install.NewServer(t)
	server.Settings = roomy + fmt.Sprintf("image: test\nauth_mode: oidc\noidc: {issuer: %q, audience: %s, ca_file: %q, tenant_claim: tid}\ntls: {certificate_file: %q, key_file: %q}\n",
		provider.URL, issuer.Audience, provider.CAFile, pair.CertificateFile, pair.KeyFile)
	transport := server.HTTP.Transport.(*http.Transport)
	transport.TLSClientConfig, transport.ForceAttemptHTTP2 = authority.Client(), true
	server.Start(t)
	with := func(changes issuer.Claims) *product.Caller {
		claims := issuer.Claims{"tid": "acme", "sub": "ann", "scp": "sandbox.manage sandbox.read sandbox.execute workspace.read workspace.write"}
		maps.Copy(claims, changes)
		return server.With("Authorization", "Bearer "+provider.Token(claims))
	}
	ann := with(nil)
	holdToDocument(t, ann)
	box := create(t, ann, "default")

	t.Run("tokens", func(t *testing.T) {
		ann.Expect(t, http.StatusOK, "GET "+box, nil).Has(t, "owner", "ann")
		for _, test := range []struct {
			changes issuer.Claims
			status  int
		}{
			{issuer.Claims{"exp": time.Now().Add(-time.Hour).Unix()}, http.StatusUnauthorized},
			{issuer.Claims{"aud": "another"}, http.StatusUnauthorized},
			{issuer.Claims{"tid": nil}, http.StatusUnauthorized},
			{issuer.Claims{"scp": "workspace.read"}, http.StatusForbidden},
			{issuer.Claims{"sub": "bob"}, http.StatusNotFound},
			{issuer.Claims{"tid": "rival", "roles": []string{"admin"}}, http.StatusNotFound},
			{issuer.Claims{"sub": "bob", "roles": []string{"admin"}}, http.StatusOK},
		} {
			with(test.changes).Expect(t, test.status, "GET "+box, nil)
		}
		forged := issuer.Start(t).Token(issuer.Claims{"iss": provider.URL, "tid": "acme", "sub": "ann", "scp": "admin"})
		server.With("Authorization", "Bearer "+forged).Expect(t, http.StatusUnauthorized, "GET "+box, nil)
		server.NewKey(t, "acme", "--owner", "ann").Expect(t, http.StatusOK, "GET "+box, nil)
	})
	t.Run("HTTP/2", func(t *testing.T) {
		response, err := ann.Open(t.Context(), "GET "+box, nil)
		must(t, err)
		defer response.Body.Close()
		if response.ProtoMajor != 2 || response.TLS == nil {
			t.Fatalf("it speaks %s at %s", response.Proto, server.URL)
		}
		// All of this shares one connection with the open stream.
		stream, _ := begin(t, ann, box, waitFor("big")+"sha256sum big")
		content := strings.Repeat("0123456789abcdef", 1<<19)
		digest := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
		ann.Expect(t, http.StatusOK, "PUT "+file(box, "big"), content).Has(t, "sha256", digest)
		stream.Until(t, "result").Data.Has(t, "stdout", "begun\n"+digest+"  big\n")
		if reply := ann.Do(t, "GET "+file(box, "big"), nil); string(reply.Body) != content || reply.Trailer.Get("Glovebox-Sha256") != digest {
			t.Errorf("the download has %d bytes, and the trailer %v", len(reply.Body), reply.Trailer)
		}
		postForm(t, ann, http.StatusOK, box+"/files", "f", "from a form")
		ann.Shell(t, box, "cat f").Has(t, "stdout", "from a form")
		wantField(t, ann, "POST /v1/sandboxes", io.LimitReader(spaces{}, 100<<20), "body", http.StatusRequestEntityTooLarge)

		stream, command := begin(t, ann, box, "sleep 300")
		must(t, stream.Close())
		await(t, ann, command, "killed_by", "CANCELLED")
	})
}
