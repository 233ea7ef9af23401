package auth

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

const (
	// maxLiveKeys caps a tenant's keys that are neither revoked nor expired.
	maxLiveKeys = 1000
	// deadKeyRetention is how long the others stay listed, at least.
	deadKeyRetention = 30 * 24 * time.Hour
)

// Keys holds the API keys. It caches nothing, so a revocation holds at once on every replica.
type Keys struct{ db *store.Store }

// NewKeys returns the keys of a database.
func NewKeys(db *store.Store) *Keys { return &Keys{db: db} }

// Create makes a key in the caller's tenant, and returns its record and the only
// copy of its text. The id is a new UUID; a second call with it is a conflict.
func (k *Keys) Create(ctx context.Context, caller Principal, id string, request KeyRequest) (store.Key, secret.Value, error) {
	if err := cmp.Or(mayManageKeys(caller), request.Check()); err != nil {
		return store.Key{}, secret.Value{}, err
	}
	parsed, err := uuid.Parse(id)
	if err != nil {
		return store.Key{}, secret.Value{}, fmt.Errorf("a new key's id must be a UUID: %w", err)
	}
	text := newKeyText(parsed)
	key := request.record(parsed.String(), caller.Tenant, hashKeyText(text))
	err = k.db.Update(ctx, keysLock(key.Tenant), func(q store.Queries) error {
		if err := addKey(ctx, q, key); err != nil {
			return err
		}
		return q.AppendEvents(ctx, keyEvent(caller, "key.created", key))
	})
	if err != nil {
		return store.Key{}, secret.Value{}, err
	}
	return key, secret.NewValue(text), nil
}

// addKey counts after it adds, so that a repeat learns of its key even at the cap.
func addKey(ctx context.Context, q store.Queries, key store.Key) error {
	if added, err := q.AddKey(ctx, key); err != nil {
		return err
	} else if !added {
		return fault.Conflict.Errorf("this request has already made the key %s, whose secret is shown only once; if that was lost, revoke the key and make another", key.ID).With("id", key.ID)
	}
	if live, err := q.CountLiveKeys(ctx, key.Tenant, key.CreatedAt); err != nil {
		return err
	} else if live > maxLiveKeys {
		return fault.QuotaExceeded.Errorf("the tenant has %d keys, which is the limit; revoke one", maxLiveKeys).With("limit", maxLiveKeys)
	}
	return q.PurgeKeys(ctx, key.Tenant, key.CreatedAt.Add(-deadKeyRetention))
}

// List returns a page of the tenant's keys by id, revoked and expired ones included.
func (k *Keys) List(ctx context.Context, caller Principal, page store.Page) ([]store.Key, error) {
	if err := mayManageKeys(caller); err != nil {
		return nil, err
	}
	return k.db.Keys(ctx, caller.Tenant, page)
}

// Get returns one of the tenant's keys.
func (k *Keys) Get(ctx context.Context, caller Principal, id string) (store.Key, error) {
	if err := mayManageKeys(caller); err != nil {
		return store.Key{}, err
	}
	// The id is never quoted: the likeliest wrong one is the key itself.
	notFound := fault.NotFound.Errorf("the tenant has no key with that id; `glovebox key list` shows the ids")
	parsed, err := uuid.Parse(id)
	if err != nil {
		return store.Key{}, notFound
	}
	key, err := k.db.Key(ctx, parsed.String())
	if errors.Is(err, store.ErrNoRecord) || err == nil && key.Tenant != caller.Tenant {
		return store.Key{}, notFound
	}
	return key, err
}

// Revoke ends one of the tenant's keys. A second time, it does nothing.
func (k *Keys) Revoke(ctx context.Context, caller Principal, id string) error {
	key, err := k.Get(ctx, caller, id)
	if err != nil {
		return err
	}
	return k.db.Update(ctx, keysLock(key.Tenant), func(q store.Queries) error {
		if revoked, err := q.RevokeKey(ctx, key.ID, store.Now()); err != nil || !revoked {
			return err
		}
		return q.AppendEvents(ctx, keyEvent(caller, "key.revoked", key))
	})
}

// identify tells what became of a key only to someone who has its secret.
func (k *Keys) identify(ctx context.Context, text string) (Principal, error) {
	id, ok := parseKeyText(text)
	if !ok {
		return Principal{}, fault.Unauthenticated.Errorf("the credential is not an API key; send the whole key, which begins with %s", keyPrefix)
	}
	key, err := k.db.Key(ctx, id.String())
	if err != nil && !errors.Is(err, store.ErrNoRecord) {
		return Principal{}, err
	}
	if subtle.ConstantTimeCompare([]byte(hashKeyText(text)), []byte(key.Hash)) != 1 {
		return Principal{}, fault.Unauthenticated.Errorf("the API key is not one of this service's; check the key and the server's address")
	}
	if err := checkLive(key); err != nil {
		return Principal{}, err
	}
	return Principal{Tenant: key.Tenant, Owner: key.Owner, KeyID: key.ID, Scopes: scopesAmong(key.Scopes)}, nil
}

func checkLive(key store.Key) error {
	switch {
	case !key.RevokedAt.IsZero():
		return fault.Unauthenticated.Errorf("the API key was revoked; ask an administrator for a new one")
	case !key.ExpiresAt.IsZero() && !time.Now().Before(key.ExpiresAt):
		return fault.Unauthenticated.Errorf("the API key expired at %s; ask an administrator for a new one", key.ExpiresAt.Format(time.RFC3339))
	}
	return nil
}

func mayManageKeys(caller Principal) error {
	if caller.Delegate != "" {
		return fault.Forbidden.Errorf("keys can't be managed on a user's behalf; leave out %s", userHeader)
	}
	// An [Operator]'s tenant is as it was typed.
	return cmp.Or(caller.Require(Admin), fault.CheckName("tenant", caller.Tenant))
}

func keysLock(tenant string) string { return "keys/" + tenant }

func keyEvent(caller Principal, eventType string, key store.Key) store.Event {
	details := map[string]any{"key_id": key.ID, "name": key.Name, "owner": key.Owner, "scopes": key.Scopes}
	if !key.ExpiresAt.IsZero() {
		details["expires_at"] = key.ExpiresAt
	}
	return caller.Event(eventType, details)
}
