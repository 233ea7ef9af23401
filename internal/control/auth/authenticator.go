package auth

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

const (
	// LocalTenant is the only tenant of auth_mode dev.
	LocalTenant = "local"
	// DefaultOwner is the owner in auth_mode dev, and that of a key that names none.
	DefaultOwner = "default"

	userHeader    = "X-User-Identity"
	maxOwnerBytes = 255
)

// authenticator adds delegation to the way in which an auth_mode names a caller.
type authenticator struct {
	identify  func(context.Context, *http.Request) (Principal, error)
	delegates []config.Delegate
}

// New returns the authenticator that the settings ask for. It makes no connection.
func New(settings *config.Settings, keys *Keys, log *slog.Logger) (Authenticator, error) {
	for i, delegate := range settings.Delegates {
		setting := fmt.Sprintf("delegates[%d]", i)
		if err := cmp.Or(
			settings.Blame(setting+".tenant", fault.CheckName(setting+".tenant", delegate.Tenant)),
			settings.Blame(setting+".owner", checkOwner(setting+".owner", delegate.Owner)),
		); err != nil {
			return nil, err
		}
	}
	switch settings.AuthMode {
	case config.DevAuth:
		return authenticator{identifyLocal, []config.Delegate{{Tenant: LocalTenant, Owner: DefaultOwner}}}, nil
	case config.TokenAuth:
		return authenticator{credentials{keys: keys}.identify, settings.Delegates}, nil
	case config.OIDCAuth:
		issuer, err := newIssuer(settings.OIDC, log)
		if err != nil {
			return nil, settings.Blame("oidc.ca_file", err)
		}
		return authenticator{credentials{keys, &tokens{settings.OIDC, issuer}}.identify, settings.Delegates}, nil
	}
	return nil, fmt.Errorf("auth_mode is %.40q; choose from dev, token, oidc", settings.AuthMode)
}

// Authenticate implements [Authenticator].
func (a authenticator) Authenticate(ctx context.Context, request *http.Request) (Principal, error) {
	caller, err := a.identify(ctx, request)
	users := request.Header.Values(userHeader)
	switch {
	case err != nil:
		return Principal{}, err
	case len(users) == 0:
		return caller, nil
	case !slices.Contains(a.delegates, config.Delegate{Tenant: caller.Tenant, Owner: caller.Owner}):
		return Principal{}, fault.Forbidden.Errorf("only a delegate may send %s; leave it out, or have the operator list this credential's tenant and owner under delegates", userHeader)
	case len(users) > 1:
		return Principal{}, fault.Field(userHeader, "is given %d times; give it once", len(users))
	}
	// An empty header is refused too, or a user without a name would act as the delegate itself.
	if err := checkOwner(userHeader, users[0]); err != nil {
		return Principal{}, err
	}
	caller.Owner, caller.Delegate = users[0], caller.Owner
	return caller, nil
}

// Operator returns the caller who has opened the database, and so needs no credential.
func Operator(tenant string) Principal {
	return Principal{Tenant: tenant, Owner: "operator", Scopes: []Scope{Admin}}
}

// checkOwner allows more than [fault.CheckName] does, as issuers choose these names.
func checkOwner(field, owner string) error {
	if owner == "" {
		return fault.Field(field, "is empty; name a user, in 1 to %d bytes", maxOwnerBytes)
	}
	return fault.CheckText(field, owner, maxOwnerBytes)
}

// scopesAmong returns the scopes that are named, each once and in a fixed order.
func scopesAmong(names []string) []Scope {
	return slices.DeleteFunc(Scopes(), func(scope Scope) bool { return !slices.Contains(names, string(scope)) })
}

func namesOf(scopes []Scope) []string {
	names := make([]string, len(scopes))
	for i, scope := range scopes {
		names[i] = string(scope)
	}
	return names
}
