package client

import (
	"context"
	"iter"
	"net/http"
	"time"
)

// Class is a revision of a class: the machine that a sandbox gets. In one that is
// to be published, only Name is needed, and a zero field takes the server's default.
type Class struct {
	record `json:"-"`

	Name  string `json:"name"`
	Image string `json:"image,omitzero"`
	// ImageDigest is what Image meant at publication. If it is given, Image must still mean it.
	ImageDigest  string   `json:"image_digest,omitzero"`
	Mechanism    string   `json:"mechanism,omitzero"`
	RuntimeClass string   `json:"runtime_class,omitzero"`
	GPUs         int64    `json:"gpus,omitzero"`
	Requests     Requests `json:"requests,omitzero"`
	Limits       Limits   `json:"limits,omitzero"`
	// Workspace is ephemeral, or else shared or dedicated, which persist.
	Workspace string `json:"workspace,omitzero"`
	NodePool  string `json:"node_pool,omitzero"`

	// The server sets these.
	Revision  int64     `json:"revision,omitzero"`
	BuiltIn   bool      `json:"built_in,omitzero"`
	CreatedAt time.Time `json:"created_at,omitzero"`
}

// Limits are a class's. WallClockSeconds and FilesChangedMax apply to each command.
type Limits struct {
	CPUMillicores      int64 `json:"cpu_millicores,omitzero"`
	MemoryBytes        int64 `json:"memory_bytes,omitzero"`
	PIDsMax            int64 `json:"pids_max,omitzero"`
	WorkspaceBytes     int64 `json:"workspace_bytes,omitzero"`
	InodesMax          int64 `json:"inodes_max,omitzero"`
	TemporaryBytes     int64 `json:"temporary_bytes,omitzero"`
	WallClockSeconds   int64 `json:"wall_clock_seconds,omitzero"`
	FilesChangedMax    int64 `json:"files_changed_max,omitzero"`
	StartBudgetSeconds int64 `json:"start_budget_seconds,omitzero"`
	LifetimeSeconds    int64 `json:"lifetime_seconds,omitzero"`
}

// Requests are what a cluster's scheduler sets aside for a sandbox on Kubernetes.
type Requests struct {
	CPUMillicores int64 `json:"cpu_millicores,omitzero"`
	MemoryBytes   int64 `json:"memory_bytes,omitzero"`
}

// Classes lists the revisions of the class with a name or, if that is empty, of every class.
func (c *Client) Classes(ctx context.Context, name string) iter.Seq2[*Class, error] {
	return list[Class](ctx, c, newRequest(http.MethodGet, "classes").with("name", name))
}

// GetClass returns the revision "name@revision" or, given a name alone, the latest.
func (c *Client) GetClass(ctx context.Context, reference string) (*Class, error) {
	return fetch[Class](ctx, c, newRequest(http.MethodGet, "classes", reference))
}

// PublishClass makes the next revision of a class, unless the latest is the same.
// It sends only the fields of [Class]; [Client.Apply] can set any that a server has.
func (c *Client) PublishClass(ctx context.Context, class *Class) (*Class, error) {
	return fetch[Class](ctx, c, newRequest(http.MethodPost, "classes").withJSON(class))
}

// DeleteClass deletes the revision "name@revision" or, given a name alone, all of
// them. If a configuration names one, the error is [ErrConflict].
func (c *Client) DeleteClass(ctx context.Context, reference string) error {
	return c.perform(ctx, newRequest(http.MethodDelete, "classes", reference).onlyOnce())
}
