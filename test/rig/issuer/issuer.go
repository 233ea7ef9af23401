// Package issuer is an OIDC issuer for tests. It serves discovery and its keys over
// TLS on loopback, and mints whatever token it is asked for.
package issuer

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"encoding/pem"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"github.com/go-jose/go-jose/v4"

	"github.com/glovebox-sh/glovebox/internal/config"
)

// Audience is that of a token, unless its claims say otherwise.
const Audience = "glovebox"

// Issuer is a running issuer.
type Issuer struct {
	URL string
	// CAFile holds the certificate to trust.
	CAFile string

	tb       testing.TB
	requests atomic.Int64

	mu         sync.Mutex
	key        jose.JSONWebKey
	substitute http.Handler
}

// Claims is the payload of a token.
type Claims = map[string]any

// Start starts an issuer, which lasts until the test ends.
func Start(tb testing.TB) *Issuer {
	tb.Helper()
	i := &Issuer{tb: tb, CAFile: filepath.Join(tb.TempDir(), "issuer.pem")}
	i.Rotate()
	server := httptest.NewUnstartedServer(http.HandlerFunc(i.serve))
	i.URL = "https://" + server.Listener.Addr().String()
	server.StartTLS()
	tb.Cleanup(server.Close)
	if err := os.WriteFile(i.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		tb.Fatal(err)
	}
	return i
}

func (i *Issuer) serve(w http.ResponseWriter, r *http.Request) {
	i.requests.Add(1)
	i.mu.Lock()
	handler, key := i.substitute, i.key.Public()
	i.mu.Unlock()
	if handler == nil {
		server := &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: key.Key, KeyID: key.KeyID, Algorithm: oidc.RS256}}}
		server.SetIssuer(i.URL)
		handler = server
	}
	handler.ServeHTTP(w, r)
}

// Settings returns the settings that accept this issuer's tokens.
func (i *Issuer) Settings() config.OIDC {
	return config.OIDC{Issuer: i.URL, Audience: Audience, CAFile: i.CAFile, TenantClaim: "tid", OwnerClaim: "sub"}
}

// Rotate signs with a new key from now on, and withdraws the old one.
func (i *Issuer) Rotate() {
	i.tb.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		i.tb.Fatal(err)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.key = jose.JSONWebKey{Key: key, KeyID: rand.Text()}
}

// Key returns the private key of the moment.
func (i *Issuer) Key() jose.JSONWebKey {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.key
}

// Substitute has a handler answer in the issuer's place. Nil puts the issuer back.
func (i *Issuer) Substitute(handler http.Handler) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.substitute = handler
}

// Fail answers every request with 503, until Substitute(nil).
func (i *Issuer) Fail() {
	i.Substitute(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
}

// Requests counts the requests so far.
func (i *Issuer) Requests() int64 { return i.requests.Load() }

// Token returns a signed token of the [Issuer.Payload] of claims.
func (i *Issuer) Token(claims Claims) string {
	i.tb.Helper()
	return i.Sign(jose.RS256, i.Key(), i.Payload(claims))
}

// Payload adds iss, aud and an exp in an hour to the claims that lack them. A nil claim is left out.
func (i *Issuer) Payload(claims Claims) []byte {
	i.tb.Helper()
	all := Claims{"iss": i.URL, "aud": Audience, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(all, claims)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	payload, err := json.Marshal(all)
	if err != nil {
		i.tb.Fatal(err)
	}
	return payload
}

// Sign returns a token of any payload, under any key.
func (i *Issuer) Sign(algorithm jose.SignatureAlgorithm, key jose.JSONWebKey, payload []byte) string {
	i.tb.Helper()
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, nil)
	if err != nil {
		i.tb.Fatal(err)
	}
	signed, err := signer.Sign(payload)
	if err != nil {
		i.tb.Fatal(err)
	}
	token, err := signed.CompactSerialize()
	if err != nil {
		i.tb.Fatal(err)
	}
	return token
}
