package config

import (
	"strings"
	"testing"
)

func oidcSettings(issuer string) string {
	return "auth_mode: oidc\noidc:\n  audience: glovebox\n  tenant_claim: tid\n  issuer: " + issuer + "\n"
}

func TestIssuersThatAreAccepted(t *testing.T) {
	for _, issuer := range []string{"https://login.example.com/a/v2.0", "https://example.com/", "http://localhost:8080", "http://[::1]:8080/realms/a"} {
		assertEqual(t, mustLoad(t, oidcSettings(issuer)).OIDC, OIDC{Issuer: issuer, Audience: "glovebox", TenantClaim: "tid", OwnerClaim: "sub"})
	}
}

func TestIdentityMistakesNameTheirLine(t *testing.T) {
	const good = "https://example.com"
	for _, test := range []struct{ text, want string }{
		{"auth_mode: token\noidc:\n  audience: a\n", `s.yaml:3: oidc is set, but auth_mode is "token"`},
		{"\nauth_mode: oidc\n", "s.yaml:2: auth_mode is oidc, and oidc.issuer is not set"},
		{strings.Replace(oidcSettings(good), "  audience: glovebox\n", "", 1), "s.yaml:3: auth_mode is oidc, and oidc.audience is not set"},
		{strings.Replace(oidcSettings(good), "  tenant_claim: tid\n", "", 1), "s.yaml:3: auth_mode is oidc, and oidc.tenant_claim is not set"},
		{oidcSettings(good) + "  owner_claim: \"\"\n", "s.yaml:6: oidc.owner_claim has no value"},
		{oidcSettings("http://example.com"), "s.yaml:5: oidc.issuer is not https"},
		{oidcSettings("http://localhost.example.com"), "s.yaml:5: oidc.issuer is not https"},
		{oidcSettings("ftp://localhost"), "s.yaml:5: oidc.issuer is not https"},
		{oidcSettings("example.com"), "s.yaml:5: oidc.issuer is not a plain URL"},
		{oidcSettings("https://user:hunter2@example.com"), "s.yaml:5: oidc.issuer is not a plain URL"},
		{oidcSettings(good + "?a=b"), "s.yaml:5: oidc.issuer is not a plain URL"},
		{oidcSettings(good + "/.well-known/openid-configuration"), "s.yaml:5: oidc.issuer is the address of the discovery document"},
		{"delegates:\n- {tenant: a, owner: b}\n- {tenant: a}\n", "s.yaml:3: delegates[1] lacks a tenant or an owner"},
		{"delegates:\n- {tenant: a, owner: b}\n- {tenant: a, owner: b}\n", "s.yaml:3: delegates[1] repeats delegates[0]"},
	} {
		if _, err := load(t, test.text); err == nil || !strings.HasPrefix(err.Error(), test.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %s", test.text, err, test.want)
		}
	}
}
