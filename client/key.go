package client

import (
	"context"
	"iter"
	"net/http"
	"time"
)

// Key describes an API key. Managing keys takes the scope admin.
type Key struct {
	record `json:"-"`

	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Tenant    string    `json:"tenant"`
	Owner     string    `json:"owner"`
	Scopes    []string  `json:"scopes"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	RevokedAt time.Time `json:"revoked_at,omitzero"`
}

// KeySpec asks for an API key in the caller's tenant. Every field is optional.
type KeySpec struct {
	// Name is a note for people.
	Name string `json:"name,omitzero"`
	// Owner is whose sandboxes and conversations the key reaches.
	Owner string `json:"owner,omitzero"`
	// Scopes, if nil, are all but approval.decide, catalog.write, metrics.read and admin.
	Scopes    []string  `json:"scopes,omitzero"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// CreateKey makes an API key. Its secret, which is also in this key's JSON, is
// never shown again. So if the reply is lost, the retry gets [ErrConflict], with
// the id of the key to revoke in its details.
func (c *Client) CreateKey(ctx context.Context, spec KeySpec) (key *Key, secret string, err error) {
	created, err := fetch[struct {
		Key

		Secret string `json:"secret"`
	}](ctx, c, newRequest(http.MethodPost, "keys").withJSON(spec))
	if err != nil {
		return nil, "", err
	}
	return &created.Key, created.Secret, nil
}

// Keys lists the tenant's API keys.
func (c *Client) Keys(ctx context.Context) iter.Seq2[*Key, error] {
	return list[Key](ctx, c, newRequest(http.MethodGet, "keys"))
}

// GetKey describes an API key.
func (c *Client) GetKey(ctx context.Context, id string) (*Key, error) {
	return fetch[Key](ctx, c, newRequest(http.MethodGet, "keys", id))
}

// RevokeKey ends an API key for good.
func (c *Client) RevokeKey(ctx context.Context, id string) error {
	return c.perform(ctx, newRequest(http.MethodDelete, "keys", id))
}
