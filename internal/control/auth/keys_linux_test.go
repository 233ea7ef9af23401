package auth

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

func TestKeys(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		for name, test := range map[string]func(*testing.T, *Keys){
			"life": testKeyLife, "credentials": testCredentials, "expiry": testKeyExpiry, "managers": testKeyManagers,
			"requests": testKeyRequests, "cap": testKeyCap, "delegates": testDelegates, "outage": testDatabaseOutage,
		} {
			t.Run(name, func(t *testing.T) { test(t, NewKeys(open(t))) })
		}
	})
}

func newID() string { return uuid.Must(uuid.NewV7()).String() }

func mustCreate(t *testing.T, keys *Keys, tenant string, request KeyRequest) (store.Key, string) {
	t.Helper()
	key, text, err := keys.Create(t.Context(), Operator(tenant), newID(), request)
	must(t, err)
	return key, text.Reveal()
}

func listed(t *testing.T, keys *Keys, tenant string) []store.Key {
	t.Helper()
	list, err := keys.List(t.Context(), Operator(tenant), store.Page{Limit: 2000})
	must(t, err)
	return list
}

func testKeyLife(t *testing.T, keys *Keys) {
	// This one stands for another replica.
	a := mustNew(t, config.TokenAuth, NewKeys(keys.db))
	key, text := mustCreate(t, keys, "acme", KeyRequest{Name: "ci", ExpiresAt: new(time.Now().Add(time.Hour))})
	assertCaller(t, a, Principal{Tenant: "acme", Owner: "default", KeyID: key.ID, Scopes: DefaultScopes()}, bearer(text))
	assertEqual(t, listed(t, keys, "acme"), []store.Key{key})
	_, _, err := keys.Create(t.Context(), Operator("acme"), key.ID, KeyRequest{})
	assertFault(t, err, fault.Conflict, key.ID)

	must(t, keys.Revoke(t.Context(), Operator("acme"), key.ID))
	assertRefused(t, a, fault.Unauthenticated, "revoked", bearer(text))
	assertRefused(t, a, fault.Unauthenticated, "not one of this service's", bearer(newKeyText(uuid.MustParse(key.ID))))
	revoked := listed(t, keys, "acme")
	must(t, keys.Revoke(t.Context(), Operator("acme"), key.ID))
	assertEqual(t, listed(t, keys, "acme"), revoked)

	events, err := keys.db.Events(t.Context(), store.EventFilter{Tenant: "acme", Limit: 10})
	must(t, err)
	var trail []string
	for _, event := range events {
		trail = append(trail, fmt.Sprint(event.Type, " ", event.Actor, " ", event.Details["key_id"]))
	}
	assertEqual(t, trail, []string{"key.created operator " + key.ID, "key.revoked operator " + key.ID})
	if stored := fmt.Sprint(revoked, events); strings.Contains(stored, text[len(text)-12:]) {
		t.Errorf("the secret is stored: %s", stored)
	}
}

func testCredentials(t *testing.T, keys *Keys) {
	a := mustNew(t, config.TokenAuth, keys)
	key, text := mustCreate(t, keys, "acme", KeyRequest{Owner: "auth0|1", Scopes: []Scope{CatalogRead, SandboxRead, CatalogRead}})
	_, other := mustCreate(t, keys, "acme", KeyRequest{})
	want := Principal{Tenant: "acme", Owner: "auth0|1", KeyID: key.ID, Scopes: []Scope{SandboxRead, CatalogRead}}
	assertCaller(t, a, want, "X-API-Key: "+text)
	assertCaller(t, a, want, "X-API-Key: "+text, "Authorization: bearer  "+text)

	assertRefused(t, a, fault.Unauthenticated, "no credential")
	assertRefused(t, a, fault.Unauthenticated, "no credential", bearer(""))
	assertRefused(t, a, fault.Unauthenticated, "no Bearer", "Authorization: "+text)
	assertRefused(t, a, fault.Unauthenticated, "no Bearer", "Authorization: Basic YTpi", "X-API-Key: "+text)
	assertRefused(t, a, fault.Unauthenticated, "two different", bearer(text), "X-API-Key: "+other)
	assertRefused(t, a, fault.Unauthenticated, "two different", bearer(text), bearer(other))
	assertRefused(t, a, fault.Unauthenticated, "not an API key", bearer(text[:len(text)-1]))
	// Neither an unknown id, another key's secret nor the stored hash says more than the others.
	for _, wrong := range []string{newKeyText(uuid.New()), text[:37] + other[37:], text[:37] + key.Hash} {
		assertRefused(t, a, fault.Unauthenticated, "not one of this service's", bearer(wrong))
	}
}

func testKeyExpiry(t *testing.T, keys *Keys) {
	add := func(key store.Key) (id, text string) {
		key.ID, key.Tenant = newID(), "acme"
		text = newKeyText(uuid.MustParse(key.ID))
		key.Hash = hashKeyText(text)
		_, err := keys.db.AddKey(t.Context(), key)
		must(t, err)
		return key.ID, text
	}
	expired, text := add(store.Key{ExpiresAt: time.Now().Add(-time.Second)})
	assertRefused(t, mustNew(t, config.TokenAuth, keys), fault.Unauthenticated, "expired at", bearer(text))

	longAgo := time.Now().AddDate(0, 0, -31)
	old, _ := add(store.Key{CreatedAt: longAgo})
	add(store.Key{ExpiresAt: longAgo})
	add(store.Key{RevokedAt: longAgo})
	fresh, _ := mustCreate(t, keys, "acme", KeyRequest{})
	var left []string
	for _, key := range listed(t, keys, "acme") {
		left = append(left, key.ID)
	}
	assertEqual(t, left, []string{expired, old, fresh.ID})
}

func testKeyManagers(t *testing.T, keys *Keys) {
	key, text := mustCreate(t, keys, "acme", KeyRequest{})
	for _, test := range []struct {
		caller Principal
		want   fault.Code
	}{
		{Principal{Tenant: "acme", Owner: "default", Scopes: append(DefaultScopes(), CatalogWrite)}, fault.Forbidden},
		{Principal{Tenant: "acme", Owner: "ada", Delegate: "app", Scopes: []Scope{Admin}}, fault.Forbidden},
		{Operator(""), fault.Invalid},
	} {
		_, _, createErr := keys.Create(t.Context(), test.caller, newID(), KeyRequest{})
		_, listErr := keys.List(t.Context(), test.caller, store.Page{Limit: 1})
		_, getErr := keys.Get(t.Context(), test.caller, key.ID)
		for _, err := range []error{createErr, listErr, getErr, keys.Revoke(t.Context(), test.caller, key.ID)} {
			assertFault(t, err, test.want, "")
		}
	}
	for _, id := range []string{key.ID, newID(), text, "\x00"} {
		assertFault(t, keys.Revoke(t.Context(), Operator("other"), id), fault.NotFound, "has no key with that id")
	}
	assertEqual(t, len(listed(t, keys, "other")), 0)
	assertEqual(t, listed(t, keys, "acme"), []store.Key{key})
}

func testKeyRequests(t *testing.T, keys *Keys) {
	for message, request := range map[string]KeyRequest{
		"name is over 128":   {Name: strings.Repeat("n", 129)},
		"owner is over 255":  {Owner: strings.Repeat("o", 256)},
		`owner is "a\nb"`:    {Owner: "a\nb"},
		"scopes is empty":    {Scopes: []Scope{}},
		`scopes[1] is "all"`: {Scopes: []Scope{Admin, "all"}},
		"expires_at is 0001": {ExpiresAt: &time.Time{}},
		"expires_at is 9999": {ExpiresAt: new(time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC))},
	} {
		_, _, err := keys.Create(t.Context(), Operator("acme"), newID(), request)
		assertFault(t, err, fault.Invalid, message)
	}
	assertEqual(t, len(listed(t, keys, "acme")), 0)
}

func testKeyCap(t *testing.T, keys *Keys) {
	must(t, keys.db.Update(t.Context(), "", func(q store.Queries) error {
		_, err := q.AddKey(t.Context(), store.Key{ID: newID(), Tenant: "acme", ExpiresAt: time.Now().Add(-time.Second)})
		for range maxLiveKeys - 3 {
			_, addErr := q.AddKey(t.Context(), store.Key{ID: newID(), Tenant: "acme"})
			err = errors.Join(err, addErr)
		}
		return err
	}))
	var racers sync.WaitGroup
	for range 16 {
		racers.Go(func() {
			if _, _, err := keys.Create(t.Context(), Operator("acme"), newID(), KeyRequest{}); err != nil && !errors.Is(err, fault.QuotaExceeded) {
				t.Error(err)
			}
		})
	}
	racers.Wait()
	all := listed(t, keys, "acme")
	assertEqual(t, len(all), 1000+1)

	mustCreate(t, keys, "other", KeyRequest{})
	must(t, keys.Revoke(t.Context(), Operator("acme"), all[1].ID))
	mustCreate(t, keys, "acme", KeyRequest{})
}

func testDelegates(t *testing.T, keys *Keys) {
	a := mustNew(t, config.TokenAuth, keys, config.Delegate{Tenant: "acme", Owner: "app"})
	key, delegate := mustCreate(t, keys, "acme", KeyRequest{Owner: "app", Scopes: []Scope{Admin}})
	assertCaller(t, a, Principal{Tenant: "acme", Owner: "app", KeyID: key.ID, Scopes: []Scope{Admin}}, bearer(delegate))
	// A user who has the delegate's name is still only a user.
	for _, user := range []string{"auth0|1", "app"} {
		assertCaller(t, a, Principal{Tenant: "acme", Owner: user, Delegate: "app", KeyID: key.ID, Scopes: []Scope{Admin}}, bearer(delegate), "X-User-Identity: "+user)
	}
	assertRefused(t, a, fault.Invalid, "is empty", bearer(delegate), "X-User-Identity: ")
	assertRefused(t, a, fault.Invalid, "over 255", bearer(delegate), "X-User-Identity: "+strings.Repeat("u", 256))
	assertRefused(t, a, fault.Invalid, "2 times", bearer(delegate), "X-User-Identity: a", "X-User-Identity: b")
	assertRefused(t, a, fault.Unauthenticated, "no credential", "X-User-Identity: a")
	for tenant, owner := range map[string]string{"acme": "ada", "other": "app"} {
		_, text := mustCreate(t, keys, tenant, KeyRequest{Owner: owner, Scopes: []Scope{Admin}})
		assertRefused(t, a, fault.Forbidden, "only a delegate", bearer(text), "X-User-Identity: "+owner)
	}
}

func testDatabaseOutage(t *testing.T, keys *Keys) {
	a := mustNew(t, config.TokenAuth, keys)
	key, text := mustCreate(t, keys, "acme", KeyRequest{})
	assertCaller(t, a, Principal{Tenant: "acme", Owner: "default", KeyID: key.ID, Scopes: DefaultScopes()}, bearer(text))
	must(t, keys.db.Close())
	assertRefused(t, a, fault.Unavailable, "database", bearer(text))
}
