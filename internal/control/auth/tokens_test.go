package auth

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	rig "github.com/glovebox-sh/glovebox/test/rig/issuer"
)

var ada = Principal{Tenant: "acme", Owner: "auth0|ada"}

func adaWith(more rig.Claims) rig.Claims {
	claims := rig.Claims{"tid": ada.Tenant, "sub": ada.Owner}
	maps.Copy(claims, more)
	return claims
}

// tokenChecker is an authenticator whose cache of keys ages only when it is told to.
type tokenChecker struct {
	Authenticator
	elapsed atomic.Int64
	logged  bytes.Buffer
}

func newTokenChecker(t *testing.T, settings config.OIDC) *tokenChecker {
	t.Helper()
	c := &tokenChecker{}
	issuer, err := newIssuer(settings, slog.New(slog.NewTextHandler(&c.logged, nil)))
	must(t, err)
	began := time.Now()
	issuer.now = func() time.Time { return began.Add(time.Duration(c.elapsed.Load())) }
	c.Authenticator = authenticator{identify: credentials{tokens: &tokens{settings, issuer}}.identify}
	return c
}

func (c *tokenChecker) pass(d time.Duration) { c.elapsed.Add(int64(d)) }

func TestTokensThatAreAccepted(t *testing.T) {
	issuer := rig.Start(t)
	a := newTokenChecker(t, issuer.Settings())
	for _, test := range []struct {
		claims rig.Claims
		want   []Scope
	}{
		{rig.Claims{"aud": []string{"other", rig.Audience}, "nbf": time.Now().Unix()}, nil},
		{rig.Claims{"scope": "openid sandbox.read ADMIN", "Roles": "admin"}, []Scope{SandboxRead}},
		{rig.Claims{"scp": []any{"workspace.read", 7, "not admin"}, "scope": 7, "roles": []string{"catalog.write"}}, []Scope{WorkspaceRead, CatalogWrite}},
		{rig.Claims{"scp": "admin", "roles": "admin"}, []Scope{Admin}},
	} {
		assertCaller(t, a, Principal{Tenant: ada.Tenant, Owner: ada.Owner, Scopes: test.want}, bearer(issuer.Token(adaWith(test.claims))))
	}
	assertCaller(t, a, ada, bearer(issuer.Sign(jose.RS256, jose.JSONWebKey{Key: issuer.Key().Key}, issuer.Payload(adaWith(nil)))))
	assertEqual(t, issuer.Requests(), int64(2))
}

func TestTokensThatAreRefused(t *testing.T) {
	issuer := rig.Start(t)
	a := newTokenChecker(t, issuer.Settings())
	with := func(claim string, value any) string { return issuer.Token(adaWith(rig.Claims{claim: value})) }
	key, payload, encode := issuer.Key(), issuer.Payload(adaWith(nil)), base64.RawURLEncoding.EncodeToString
	public, err := x509.MarshalPKIXPublicKey(key.Public().Key)
	must(t, err)
	parts := strings.Split(issuer.Token(adaWith(nil)), ".")
	const wrong, unsigned = "signature, issuer, audience or not-before", "neither an API key nor a JWT"
	for name, test := range map[string]struct{ token, message string }{
		"other audience":  {with("aud", "other"), wrong},
		"no audience":     {with("aud", nil), wrong},
		"other issuer":    {with("iss", issuer.URL+"/"), wrong},
		"not yet":         {with("nbf", time.Now().Add(10*time.Minute).Unix()), wrong},
		"expired":         {with("exp", time.Now().Unix()-1), "expired"},
		"no expiry":       {with("exp", nil), "no expiry"},
		"other key":       {issuer.Sign(jose.RS256, jose.JSONWebKey{Key: rig.Start(t).Key().Key, KeyID: key.KeyID}, payload), wrong},
		"other algorithm": {issuer.Sign(jose.PS256, key, payload), wrong},
		"other payload":   {parts[0] + "." + encode(issuer.Payload(adaWith(rig.Claims{"scope": "admin"}))) + "." + parts[2], wrong},
		"none":            {encode([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".", unsigned},
		"HS256":           {issuer.Sign(jose.HS256, jose.JSONWebKey{Key: public, KeyID: key.KeyID}, payload), unsigned},
		"too large":       {with("padding", strings.Repeat("x", 13<<10)), "over 16384 bytes"},
		"no tenant":       {with("tid", nil), `"tid" names no tenant`},
		"empty tenant":    {with("tid", ""), `"tid" names no tenant`},
		"odd tenant":      {with("tid", "../a"), `"tid" names no tenant`},
		"two tenants":     {with("tid", []string{"a", "b"}), `"tid" names no tenant`},
		"no owner":        {with("sub", nil), `"sub" names no user`},
		"two lines":       {with("sub", "a\nb"), `"sub" names no user`},
		"long owner":      {with("sub", strings.Repeat("a", 256)), `"sub" names no user`},
		"repeated claim":  {issuer.Sign(jose.RS256, key, append([]byte(`{"tid":"other",`), payload[1:]...)), "repeats a claim"},
		"not UTF-8":       {issuer.Sign(jose.RS256, key, bytes.Replace(payload, []byte("|"), []byte{0xff}, 1)), "not UTF-8"},
	} {
		t.Run(name, func(t *testing.T) { assertRefused(t, a, fault.Unauthenticated, test.message, bearer(test.token)) })
	}
}

func TestRotation(t *testing.T) {
	issuer := rig.Start(t)
	a := newTokenChecker(t, issuer.Settings())
	first := bearer(issuer.Token(adaWith(nil)))
	assertCaller(t, a, ada, first)

	issuer.Rotate()
	second := bearer(issuer.Token(adaWith(nil)))
	a.pass(5 * time.Second)
	assertCaller(t, a, ada, second)
	assertRefused(t, a, fault.Unauthenticated, "signature", first)

	// A withdrawn key ends even if no token of its successor arrives.
	issuer.Rotate()
	assertCaller(t, a, ada, second)
	a.pass(5 * time.Minute)
	assertRefused(t, a, fault.Unauthenticated, "signature", second)
}

func TestUnknownKeysCostOneFetchAnInterval(t *testing.T) {
	issuer := rig.Start(t)
	a := newTokenChecker(t, issuer.Settings())
	_, stranger, err := ed25519.GenerateKey(nil)
	must(t, err)
	flood := func(want fault.Code) {
		var senders sync.WaitGroup
		for sender := range 20 {
			request := localRequest(bearer(issuer.Sign(jose.EdDSA, jose.JSONWebKey{Key: stranger, KeyID: fmt.Sprint(sender)}, issuer.Payload(nil))))
			senders.Go(func() {
				for range 5 {
					if _, err := a.Authenticate(t.Context(), request); !errors.Is(err, want) {
						t.Errorf("got %v, want %s", err, want)
					}
				}
			})
		}
		senders.Wait()
	}
	flood(fault.Unauthenticated)
	assertEqual(t, issuer.Requests(), int64(2))
	issuer.Fail()
	a.pass(fetchInterval)
	flood(fault.Unavailable)
	assertEqual(t, issuer.Requests(), int64(3))
}

func TestIssuerOutage(t *testing.T) {
	issuer := rig.Start(t)
	issuer.Fail()
	a := newTokenChecker(t, issuer.Settings())
	assertEqual(t, issuer.Requests(), int64(0))
	token := bearer(issuer.Token(adaWith(nil)))
	assertRefused(t, a, fault.Unavailable, "issuer", token)
	issuer.Substitute(nil)
	a.pass(fetchInterval)
	assertCaller(t, a, ada, token)

	issuer.Fail()
	a.pass(5 * time.Minute)
	assertCaller(t, a, ada, token)

	// The issuer now hangs, and the token is accepted while the fetch is still under way.
	arrived, release := make(chan struct{}), make(chan struct{})
	issuer.Substitute(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { close(arrived); <-release }))
	a.pass(fetchInterval)
	assertCaller(t, a, ada, token)
	assertEqual(t, strings.Count(a.logged.String(), "\n"), 2)
	<-arrived
	issuer.Fail()
	close(release)

	a.pass(55 * time.Minute)
	assertRefused(t, a, fault.Unavailable, "issuer", token)
}

func TestIssuersThatAreNotBelieved(t *testing.T) {
	issuer := rig.Start(t)
	key, token := issuer.Key(), bearer(issuer.Token(adaWith(nil)))
	public, err := json.Marshal(key.Public())
	must(t, err)
	keySet := `{"keys": [{"kty": "unknown"}, ` + string(public) + `]}`
	plain := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, keySet) }))
	defer plain.Close()
	serve := func(name, keysURL, keys string) {
		mux := http.NewServeMux()
		mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"issuer": %q, "jwks_uri": %q}`, name, keysURL)
		})
		mux.HandleFunc("/keys", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, keys) })
		mux.Handle("/moved", http.RedirectHandler(plain.URL, http.StatusFound))
		issuer.Substitute(mux)
	}
	assertUnavailable := func(settings config.OIDC, logged string) {
		t.Helper()
		a := newTokenChecker(t, settings)
		assertRefused(t, a, fault.Unavailable, "issuer", token)
		if !strings.Contains(a.logged.String(), logged) {
			t.Errorf("the log lacks %q: %s", logged, &a.logged)
		}
	}
	keysURL := issuer.URL + "/keys"
	for _, test := range []struct{ name, keysURL, keys, logged string }{
		{issuer.URL + "/other", keysURL, keySet, "did not match"},
		{issuer.URL, plain.URL, keySet, "not https"},
		{issuer.URL, issuer.URL + "/moved", keySet, "not https"},
		{issuer.URL, keysURL, strings.Repeat(" ", 1<<20) + keySet, "too large"},
		{issuer.URL, keysURL, "{}", "not a key set"},
	} {
		serve(test.name, test.keysURL, test.keys)
		assertUnavailable(issuer.Settings(), test.logged)
	}

	serve(issuer.URL, keysURL, strings.Replace(keySet, `"kid"`, `"use": "enc", "kid"`, 1))
	assertRefused(t, newTokenChecker(t, issuer.Settings()), fault.Unauthenticated, "signature", token)

	serve(issuer.URL, keysURL, keySet)
	assertCaller(t, newTokenChecker(t, issuer.Settings()), ada, token)
	untrusted := issuer.Settings()
	untrusted.CAFile = ""
	assertUnavailable(untrusted, "certificate")
}

func TestPlainIssuerOnLoopback(t *testing.T) {
	issuer := rig.Start(t)
	key := issuer.Key()
	plain := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(rig.Claims{"issuer": "http://" + r.Host, "jwks_uri": "http://" + r.Host, "keys": []any{key.Public()}})
	}))
	defer plain.Close()
	a := newTokenChecker(t, config.OIDC{Issuer: plain.URL, Audience: rig.Audience, TenantClaim: "org", OwnerClaim: "oid"})
	assertCaller(t, a, Principal{Tenant: "o", Owner: "u"}, bearer(issuer.Token(adaWith(rig.Claims{"iss": plain.URL, "org": "o", "oid": "u"}))))
}
