package auth

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

// algorithms are all asymmetric: with any other, whoever can verify can also sign.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// tokens checks the bearer tokens of one OIDC issuer.
type tokens struct {
	settings config.OIDC
	issuer   *issuer
}

func (t *tokens) identify(ctx context.Context, token string) (Principal, error) {
	claims, err := t.verify(ctx, token)
	if err != nil {
		return Principal{}, err
	}
	tenant, _ := claims[t.settings.TenantClaim].(string)
	if fault.CheckName("tenant", tenant) != nil {
		return Principal{}, fault.Unauthenticated.Errorf("the token's claim %q names no tenant; have the issuer set it to a string of 1 to 128 letters, digits or ._:@-", t.settings.TenantClaim)
	}
	owner, _ := claims[t.settings.OwnerClaim].(string)
	if checkOwner("owner", owner) != nil {
		return Principal{}, fault.Unauthenticated.Errorf("the token's claim %q names no user; have the issuer set it to one line of 1 to %d bytes", t.settings.OwnerClaim, maxOwnerBytes)
	}
	return Principal{Tenant: tenant, Owner: owner, Scopes: scopesIn(claims)}, nil
}

// verify returns a token's claims. It drops the libraries' errors, which quote the token.
func (t *tokens) verify(ctx context.Context, token string) (map[string]any, error) {
	signed, err := jose.ParseSignedCompact(token, algorithms)
	if err != nil {
		return nil, fault.Unauthenticated.Errorf("the credential is neither an API key nor a JWT signed with RSA, ECDSA or EdDSA; send the whole of one")
	}
	header := signed.Signatures[0].Header
	keys, err := t.issuer.keysFor(ctx, header)
	if err != nil {
		return nil, err
	}
	checks := &oidc.Config{ClientID: t.settings.Audience, SupportedSigningAlgs: []string{header.Algorithm}}
	verified, err := oidc.NewVerifier(t.settings.Issuer, &oidc.StaticKeySet{PublicKeys: keys}, checks).Verify(ctx, token)
	if _, expired := errors.AsType[*oidc.TokenExpiredError](err); expired {
		return nil, fault.Unauthenticated.Errorf("the token has expired, or has no expiry; get a new one")
	} else if err != nil {
		return nil, fault.Unauthenticated.Errorf("the token's signature, issuer, audience or not-before time is wrong; get one for this service from its issuer")
	}
	// The library's decoder would mend text that isn't UTF-8, and so give two users one name.
	var payload jsontext.Value
	var claims map[string]any
	if verified.Claims(&payload) != nil || json.Unmarshal(payload, &claims) != nil {
		return nil, fault.Unauthenticated.Errorf("the token repeats a claim, or has one that is not UTF-8; have the issuer correct it")
	}
	return claims, nil
}

// scopesIn reads the claims that issuers use for permissions. Each is an array of
// names, or a string of them with spaces between.
func scopesIn(claims map[string]any) []Scope {
	var names []string
	for _, claim := range []string{"scope", "scp", "roles"} {
		switch value := claims[claim].(type) {
		case string:
			names = append(names, strings.Split(value, " ")...)
		case []any:
			for _, item := range value {
				name, _ := item.(string)
				names = append(names, name)
			}
		}
	}
	return scopesAmong(names)
}
