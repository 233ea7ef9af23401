package cli

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/google/uuid"

	"github.com/glovebox-sh/glovebox/client"
	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/frontdoor/httpapi"
)

// A keyring is one tenant's API keys.
type keyring interface {
	create(ctx context.Context, request auth.KeyRequest) (key httpapi.Key, secret string, err error)
	list(ctx context.Context) ([]httpapi.Key, error)
	revoke(ctx context.Context, id string) error
}

// storedKeys is a keyring in a database that this program has opened.
type storedKeys struct {
	keys     *auth.Keys
	operator auth.Principal
}

func (s storedKeys) create(ctx context.Context, request auth.KeyRequest) (httpapi.Key, string, error) {
	key, secret, err := s.keys.Create(ctx, s.operator, uuid.NewString(), request)
	if err != nil {
		return httpapi.Key{}, "", err
	}
	return httpapi.NewKey(key), secret.Reveal(), nil
}

func (s storedKeys) list(ctx context.Context) (keys []httpapi.Key, _ error) {
	for page := (store.Page{Limit: 1000}); ; {
		found, err := s.keys.List(ctx, s.operator, page)
		if err != nil || len(found) == 0 {
			return keys, err
		}
		for _, key := range found {
			keys, page.After = append(keys, httpapi.NewKey(key)), key.ID
		}
	}
}

func (s storedKeys) revoke(ctx context.Context, id string) error {
	return s.keys.Revoke(ctx, s.operator, id)
}

// servedKeys is the keyring of the caller's tenant, on a server.
type servedKeys struct{ server *client.Client }

func (s servedKeys) create(ctx context.Context, request auth.KeyRequest) (key httpapi.Key, secret string, err error) {
	spec := client.KeySpec{Name: request.Name, Owner: request.Owner}
	for _, scope := range request.Scopes {
		spec.Scopes = append(spec.Scopes, string(scope))
	}
	if request.ExpiresAt != nil {
		spec.ExpiresAt = *request.ExpiresAt
	}
	created, secret, err := s.server.CreateKey(ctx, spec)
	if err == nil {
		err = json.Unmarshal(created.JSON(), &key)
	}
	return key, secret, err
}

func (s servedKeys) list(ctx context.Context) ([]httpapi.Key, error) {
	found, err := collect(s.server.Keys(ctx))
	keys := make([]httpapi.Key, len(found))
	for i, key := range found {
		err = errors.Join(err, json.Unmarshal(key.JSON(), &keys[i]))
	}
	return keys, err
}

func (s servedKeys) revoke(ctx context.Context, id string) error {
	// The likeliest wrong id is the secret, which must not reach a URL and so a proxy's log.
	if uuid.Validate(id) != nil {
		return errors.New("that is not a key's id; `glovebox key list` shows the ids")
	}
	return s.server.RevokeKey(ctx, id)
}
