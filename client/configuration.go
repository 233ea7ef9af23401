package client

import (
	"context"
	"iter"
	"net/http"
	"time"
)

// Configuration is what a caller names to get a sandbox.
type Configuration struct {
	record `json:"-"`

	ID string `json:"id"`
	// Class and Policy are "name@revision". A name alone pins what is the latest now.
	Class  string `json:"class"`
	Policy string `json:"policy"`
	// A change to these two reaches running sandboxes. Zero takes the server's default.
	IdleTimeout     time.Duration `json:"idle_timeout,omitzero"`
	MaximumLifetime time.Duration `json:"maximum_lifetime,omitzero"`

	// The server sets these. ETag changes with every write.
	ETag      string    `json:"etag,omitzero"`
	BuiltIn   bool      `json:"built_in,omitzero"`
	CreatedAt time.Time `json:"created_at,omitzero"`
	UpdatedAt time.Time `json:"updated_at,omitzero"`
}

// Configurations lists the configurations, with those that are built in.
func (c *Client) Configurations(ctx context.Context) iter.Seq2[*Configuration, error] {
	return list[Configuration](ctx, c, newRequest(http.MethodGet, "configurations"))
}

// GetConfiguration returns a configuration.
func (c *Client) GetConfiguration(ctx context.Context, id string) (*Configuration, error) {
	return fetch[Configuration](ctx, c, newRequest(http.MethodGet, "configurations", id))
}

// CreateConfiguration stores a new configuration.
func (c *Client) CreateConfiguration(ctx context.Context, configuration *Configuration) (*Configuration, error) {
	return fetch[Configuration](ctx, c, newRequest(http.MethodPost, "configurations").withJSON(configuration))
}

// UpdateConfiguration replaces a configuration if it still has that ETag, or the
// ETag is "*". Otherwise the error is [ErrPreconditionFailed]: get it again.
func (c *Client) UpdateConfiguration(ctx context.Context, configuration *Configuration) (*Configuration, error) {
	return fetch[Configuration](ctx, c, configurationChange(http.MethodPut, configuration.ID, configuration.ETag).withJSON(configuration))
}

// DeleteConfiguration deletes a configuration, which must still have the ETag
// unless that is empty. Its sandboxes run on.
func (c *Client) DeleteConfiguration(ctx context.Context, id, etag string) error {
	return c.perform(ctx, configurationChange(http.MethodDelete, id, etag))
}

func configurationChange(method, id, etag string) request {
	r := newRequest(method, "configurations", id).onlyOnce()
	if etag == "*" {
		r.header.Set("If-Match", etag)
	} else if etag != "" {
		r.header.Set("If-Match", `"`+etag+`"`)
	}
	return r
}
