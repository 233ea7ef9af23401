package httpapi

import (
	"net/http"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/store"
)

type keyRequest struct {
	Name      string       `json:"name,omitempty" doc:"A note for people, of up to 128 bytes."`
	Owner     string       `json:"owner,omitempty" default:"default" doc:"Keys with the same owner share their sandboxes and conversations."`
	Scopes    []auth.Scope `json:"scopes,omitempty" doc:"By default, all but approval.decide, catalog.write, metrics.read and admin."`
	ExpiresAt *time.Time   `json:"expires_at,omitempty" doc:"By default, never."`
}

func (*keyRequest) Advise(field string) string {
	if field == "tenant" {
		return "can't be chosen, as a key belongs to its maker's tenant; for another tenant, the operator runs `glovebox key create`"
	}
	return ""
}

// Key is an API key, without its secret. The library reads an embedded struct
// only if it is exported.
type Key struct {
	ID        string     `json:"id"`
	Name      string     `json:"name"`
	Tenant    string     `json:"tenant"`
	Owner     string     `json:"owner"`
	Scopes    []string   `json:"scopes" nullable:"false"`
	CreatedAt time.Time  `json:"created_at"`
	ExpiresAt *time.Time `json:"expires_at"`
	RevokedAt *time.Time `json:"revoked_at"`
}

type createdKey struct {
	Key
	Secret string `json:"secret" doc:"What to send as the bearer credential. It is never shown again."`
}

type keyPath struct {
	ID string `path:"id"`
}

// NewKey returns the public form of a key.
func NewKey(record store.Key) Key {
	key := Key{ID: record.ID, Name: record.Name, Tenant: record.Tenant, Owner: record.Owner, Scopes: record.Scopes, CreatedAt: record.CreatedAt}
	if !record.ExpiresAt.IsZero() {
		key.ExpiresAt = &record.ExpiresAt
	}
	if !record.RevokedAt.IsZero() {
		key.RevokedAt = &record.RevokedAt
	}
	return key
}

func (a *api) addKeyRoutes() {
	handleJSON(a, route{pattern: "POST /v1/keys", id: "createKey", summary: "Make an API key", scope: auth.Admin, status: http.StatusCreated, secretReply: true}, a.createKey)
	handle(a, route{pattern: "GET /v1/keys", id: "listKeys", summary: "List the tenant's API keys", scope: auth.Admin},
		func(c *call, paging *Paging) (*reply[list[Key]], error) {
			fetch := func(page store.Page) ([]store.Key, error) { return a.Keys.List(c, c.caller, page) }
			return paginate(*paging, fetch, func(record store.Key) string { return record.ID }, NewKey)
		})
	handle(a, route{pattern: "GET /v1/keys/{id}", id: "getKey", summary: "Read an API key", scope: auth.Admin},
		func(c *call, path *keyPath) (*reply[Key], error) {
			record, err := a.Keys.Get(c, c.caller, path.ID)
			return replyWith(NewKey(record), err)
		})
	handle(a, route{pattern: "DELETE /v1/keys/{id}", id: "revokeKey", summary: "Revoke an API key", scope: auth.Admin},
		func(c *call, path *keyPath) (*nothing, error) { return nil, a.Keys.Revoke(c, c.caller, path.ID) })
}

func (a *api) createKey(c *call, _ *nothing, body keyRequest) (*reply[createdKey], error) {
	request := auth.KeyRequest(body)
	if err := request.Check(); err != nil {
		return nil, err
	}
	record, text, err := a.Keys.Create(c, c.caller, c.operation.ID(), request)
	return replyWith(createdKey{NewKey(record), text.Reveal()}, err)
}
