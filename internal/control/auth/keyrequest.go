package auth

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

const (
	maxKeyNameBytes = 128
	maxKeyYears     = 100
)

// KeyRequest describes a key to make. Every field is optional.
type KeyRequest struct {
	// Name is a note for people. It need not be unique.
	Name string
	// Owner defaults to [DefaultOwner], so that a key's successor finds its conversations.
	Owner string
	// Scopes, if nil, are [DefaultScopes].
	Scopes    []Scope
	ExpiresAt *time.Time
}

// Check returns the error that [Keys.Create] would have about the request itself.
func (r KeyRequest) Check() error {
	for i, scope := range r.Scopes {
		if !slices.Contains(Scopes(), scope) {
			return fault.Field(fmt.Sprintf("scopes[%d]", i), "is %.32q; choose from %s", scope, strings.Join(namesOf(Scopes()), ", "))
		}
	}
	if r.Scopes != nil && len(r.Scopes) == 0 {
		return fault.Field("scopes", "is empty, so the key could do nothing; name a scope, or leave the field out")
	}
	if now := time.Now(); r.ExpiresAt != nil && (!r.ExpiresAt.After(now) || r.ExpiresAt.After(now.AddDate(maxKeyYears, 0, 0))) {
		return fault.Field("expires_at", "is %s; give a time in the next %d years, or leave it out", r.ExpiresAt.Format(time.RFC3339), maxKeyYears)
	}
	return cmp.Or(fault.CheckText("name", r.Name, maxKeyNameBytes), checkOwner("owner", cmp.Or(r.Owner, DefaultOwner)))
}

// record applies the defaults.
func (r KeyRequest) record(id, tenant, hash string) store.Key {
	key := store.Key{ID: id, Tenant: tenant, Owner: cmp.Or(r.Owner, DefaultOwner), Name: r.Name, Scopes: namesOf(DefaultScopes()), Hash: hash, CreatedAt: store.Now()}
	if r.Scopes != nil {
		key.Scopes = namesOf(scopesAmong(namesOf(r.Scopes)))
	}
	if r.ExpiresAt != nil {
		key.ExpiresAt = r.ExpiresAt.UTC().Truncate(time.Microsecond)
	}
	return key
}
