package auth

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

const (
	keyHeader          = "X-API-Key"
	maxCredentialBytes = 16 << 10
)

// credentials is auth_mode token or, with tokens, oidc. No error of its own or of
// its parts quotes a credential, as one that is refused here may be good elsewhere.
type credentials struct {
	keys   *Keys
	tokens *tokens
}

func (c credentials) identify(ctx context.Context, request *http.Request) (Principal, error) {
	credential, err := credentialIn(request.Header)
	switch credential = respell(credential); {
	case err != nil:
		return Principal{}, err
	case c.tokens == nil || strings.HasPrefix(credential, keyPrefix):
		return c.keys.identify(ctx, credential)
	}
	return c.tokens.identify(ctx, credential)
}

func credentialIn(header http.Header) (string, error) {
	found := slices.Clone(header.Values(keyHeader))
	for _, value := range header.Values("Authorization") {
		scheme, credential, _ := strings.Cut(value, " ")
		if !strings.EqualFold(scheme, "Bearer") {
			return "", fault.Unauthenticated.Errorf(`the Authorization header has no Bearer credential; send "Authorization: Bearer KEY"`)
		}
		found = append(found, strings.TrimLeft(credential, " "))
	}
	switch found = slices.Compact(found); {
	case len(found) > 1:
		return "", fault.Unauthenticated.Errorf("the request has two different credentials; send one, in Authorization or in %s", keyHeader)
	case len(found) == 0 || found[0] == "":
		return "", fault.Unauthenticated.Errorf("the request has no credential; send \"Authorization: Bearer KEY\", with a key from `glovebox key create`")
	case len(found[0]) > maxCredentialBytes:
		return "", fault.Unauthenticated.Errorf("the credential is over %d bytes; ask the issuer for a token with fewer claims", maxCredentialBytes)
	}
	return found[0], nil
}
