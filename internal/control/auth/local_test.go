package auth

import (
	"crypto/tls"
	"errors"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

func TestDevHeaders(t *testing.T) {
	a := mustNew(t, config.DevAuth, nil)
	local := Principal{Tenant: "local", Owner: "default", Scopes: []Scope{Admin}}
	assertCaller(t, a, local)
	assertCaller(t, a, local, "Authorization: anything", "X-API-Key: else")
	assertCaller(t, a, local, "Origin: http://localhost:7070", "Sec-Fetch-Site: same-origin")
	assertCaller(t, a, local, "Sec-Fetch-Site: none")
	assertCaller(t, a, Principal{Tenant: "local", Owner: "ada", Delegate: "default", Scopes: []Scope{Admin}}, "X-User-Identity: ada")
	for _, header := range []string{
		"Origin: null", "Origin: ", "Origin: http://localhost:7071", "Origin: https://localhost:7070", "Origin: http://example.com",
		"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site",
	} {
		assertRefused(t, a, fault.Forbidden, "another origin", header)
		assertRefused(t, a, fault.Forbidden, "another origin", "Origin: http://localhost:7070", header)
	}
	for _, header := range []string{"Forwarded: for=::1", "X-Forwarded-For: 127.0.0.1", "X-Forwarded-For: ", "X-Forwarded-Host: a", "X-Real-IP: a", "Via: 1.1 a"} {
		assertRefused(t, a, fault.Forbidden, "proxy", header)
	}

	request := localRequest("Origin: https://localhost:7070")
	request.TLS = &tls.ConnectionState{}
	_, err := a.Authenticate(t.Context(), request)
	must(t, err)
}

func TestDevPeerAndHost(t *testing.T) {
	a := mustNew(t, config.DevAuth, nil)
	for _, test := range []struct {
		peer, host string
		want       error
	}{
		{"[::1]:1", "[::1]:7070", nil},
		{"[::ffff:127.0.0.1]:1", "[::1]", nil},
		{"127.0.0.2:1", "LocalHost", nil},
		{"127.0.0.1:1", "127.0.0.1:7070", nil},
		{"192.0.2.1:1", "localhost", fault.Forbidden},
		{"", "localhost", fault.Forbidden},
		{"127.0.0.1:1", "", fault.Forbidden},
		{"127.0.0.1:1", "0.0.0.0:7070", fault.Forbidden},
		{"127.0.0.1:1", "localhost.example.com", fault.Forbidden},
		{"127.0.0.1:1", "127.0.0.1.example.com:7070", fault.Forbidden},
	} {
		request := localRequest()
		request.RemoteAddr, request.Host = test.peer, test.host
		if _, err := a.Authenticate(t.Context(), request); !errors.Is(err, test.want) {
			t.Errorf("peer %q, Host %q: got %v, want %v", test.peer, test.host, err, test.want)
		}
	}
}
