package client

import (
	"context"
	"iter"
	"net/http"
	"time"
)

// Policy is a revision of a policy: what may be done in a sandbox. In one that is
// to be published, only Name is needed, and a zero field takes the server's
// default. So a nil list means the default, and an empty one means none.
type Policy struct {
	record `json:"-"`

	Name        string           `json:"name"`
	Process     ProcessRules     `json:"process,omitzero"`
	Filesystem  FilesystemRules  `json:"filesystem,omitzero"`
	Network     NetworkRules     `json:"network,omitzero"`
	Environment EnvironmentRules `json:"environment,omitzero"`
	Output      OutputRules      `json:"output,omitzero"`
	// SecretReferences names registries whose logins the operator shares.
	SecretReferences []string `json:"secret_references,omitzero"`

	// The server sets these. Policies with the same rules have the same Digest.
	Revision  int64     `json:"revision,omitzero"`
	Digest    string    `json:"digest,omitzero"`
	BuiltIn   bool      `json:"built_in,omitzero"`
	CreatedAt time.Time `json:"created_at,omitzero"`
}

// ProcessRules say what a command may do.
type ProcessRules struct {
	// Background lets a process outlive its command.
	Background  bool          `json:"background,omitzero"`
	InnerFilter SyscallFilter `json:"inner_filter,omitzero"`
}

// SyscallFilter allows groups of system calls. Exceptions "allow" or "deny" single ones.
type SyscallFilter struct {
	Groups     []string          `json:"groups,omitzero"`
	Exceptions map[string]string `json:"exceptions,omitzero"`
}

// FilesystemRules cap one file on its way in or out.
type FilesystemRules struct {
	UploadBytes   int64 `json:"upload_bytes,omitzero"`
	DownloadBytes int64 `json:"download_bytes,omitzero"`
	MaxFileBytes  int64 `json:"max_file_bytes,omitzero"`
	// OnQuota is what a full workspace does to a command: kill or error.
	OnQuota string `json:"on_quota,omitzero"`
}

// NetworkRules answer a command that asks for the network.
type NetworkRules struct {
	// Access and PackageInstall are each deny, approval or allow.
	Access         string `json:"access,omitzero"`
	PackageInstall string `json:"package_install,omitzero"`
	// Destinations are host:port, from among the operator's. The default is all of those.
	Destinations []string `json:"destinations,omitzero"`
}

// EnvironmentRules say who may set variables.
type EnvironmentRules struct {
	// AllowCaller permits [Command.Env]. The default is true.
	AllowCaller *bool `json:"allow_caller,omitzero"`
}

// OutputRules cap a command's stdout and stderr together.
type OutputRules struct {
	MaximumBytes int64 `json:"maximum_bytes,omitzero"`
	// InlineBytes is the most of one stream that a result holds.
	InlineBytes int64 `json:"inline_bytes,omitzero"`
}

// Policies is [Client.Classes] for policies.
func (c *Client) Policies(ctx context.Context, name string) iter.Seq2[*Policy, error] {
	return list[Policy](ctx, c, newRequest(http.MethodGet, "policies").with("name", name))
}

// GetPolicy is [Client.GetClass] for a policy.
func (c *Client) GetPolicy(ctx context.Context, reference string) (*Policy, error) {
	return fetch[Policy](ctx, c, newRequest(http.MethodGet, "policies", reference))
}

// PublishPolicy is [Client.PublishClass] for a policy.
func (c *Client) PublishPolicy(ctx context.Context, policy *Policy) (*Policy, error) {
	return fetch[Policy](ctx, c, newRequest(http.MethodPost, "policies").withJSON(policy))
}

// DeletePolicy is [Client.DeleteClass] for a policy.
func (c *Client) DeletePolicy(ctx context.Context, reference string) error {
	return c.perform(ctx, newRequest(http.MethodDelete, "policies", reference).onlyOnce())
}
