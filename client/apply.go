package client

import (
	"context"
	"net/http"
	"strconv"
)

// ApplyOptions adjust [Client.Apply].
type ApplyOptions struct {
	// FileName begins the message of a mistake, before the number of its line.
	FileName string
	// DryRun says what would happen, and stores nothing.
	DryRun bool
}

// Applied is what became of one document.
type Applied struct {
	record `json:"-"`

	// Kind is Class, Policy or Configuration.
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Revision is zero for a configuration.
	Revision int64 `json:"revision,omitzero"`
	// Outcome is created, updated or unchanged.
	Outcome string `json:"outcome"`
}

// Apply stores all the classes, policies and configurations of a YAML file, or
// none of them. It answers in the file's order.
func (c *Client) Apply(ctx context.Context, yaml []byte, options ApplyOptions) ([]*Applied, error) {
	r := newRequest(http.MethodPost, "apply").with("file", options.FileName).with("dry_run", strconv.FormatBool(options.DryRun))
	r.header.Set("Content-Type", "application/yaml")
	r.body = yaml
	found, err := fetch[page](ctx, c, r)
	if err != nil {
		return nil, err
	}
	return decodeAll[Applied](c, found)
}
