package catalog

import (
	"time"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// DefaultConfiguration is the built-in that applies when a caller names none.
const DefaultConfiguration = "default"

// Resolved is the snapshot from which one sandbox is made. It is stored with the
// sandbox's record, as JSON, and refers to nothing that could change.
type Resolved struct {
	ConfigurationID string `json:"configuration_id"`
	// BuiltIn is known only to whoever has just resolved it.
	BuiltIn bool   `json:"-"`
	Class   Class  `json:"class"`
	Policy  Policy `json:"policy"`
	// Egress is what has the yes of both the operator and the policy.
	Egress egress.Policy `json:"egress"`
	// HeldPackages is the part of Egress that is given only with an approval of package installs.
	HeldPackages []string `json:"held_packages,omitempty" doc:"The destinations of egress that need an approval of package_install."`
	// These two apply only if the configuration has been deleted.
	IdleTimeout     sandbox.Duration `json:"idle_timeout"`
	MaximumLifetime sandbox.Duration `json:"maximum_lifetime"`
}

// WorkspaceMode says whether a conversation's files outlive its sandbox.
type WorkspaceMode string

// The modes. The last two are persistent, and differ only on Kubernetes.
const (
	Ephemeral WorkspaceMode = "ephemeral"
	Shared    WorkspaceMode = "shared"
	Dedicated WorkspaceMode = "dedicated"
)

// Class is a revision of a class: the machine that a sandbox gets.
type Class struct {
	Name         string            `json:"name"`
	Revision     int64             `json:"revision"`
	Image        string            `json:"image" doc:"The image as it was named at publication."`
	ImageDigest  sandbox.Digest    `json:"image_digest" doc:"What that name meant then, and so what runs."`
	Mechanism    sandbox.Mechanism `json:"mechanism"`
	RuntimeClass string            `json:"runtime_class,omitempty"`
	GPUs         int64             `json:"gpus,omitempty"`
	Requests     sandbox.Requests  `json:"requests,omitzero"`
	Limits       sandbox.Limits    `json:"limits"`
	Workspace    WorkspaceMode     `json:"workspace"`
	NodePool     string            `json:"node_pool"`
	BuiltIn      bool              `json:"built_in"`
	CreatedAt    time.Time         `json:"created_at"`
}

// Policy is a revision of a policy: what may be done in a sandbox.
type Policy struct {
	Name             string           `json:"name"`
	Revision         int64            `json:"revision"`
	Digest           string           `json:"digest" doc:"The SHA-256 of the rules. Policies with the same rules share it, whatever their names."`
	Process          ProcessRules     `json:"process"`
	Filesystem       FilesystemRules  `json:"filesystem"`
	Network          NetworkRules     `json:"network"`
	Environment      EnvironmentRules `json:"environment"`
	Output           OutputRules      `json:"output"`
	SecretReferences []string         `json:"secret_references" doc:"The registries whose logins it names. No value is ever shown."`
	BuiltIn          bool             `json:"built_in"`
	CreatedAt        time.Time        `json:"created_at"`
}

// Configuration is what a caller names to get a sandbox.
type Configuration struct {
	ID              string           `json:"id"`
	Class           string           `json:"class" doc:"As name@revision."`
	Policy          string           `json:"policy" doc:"As name@revision."`
	IdleTimeout     sandbox.Duration `json:"idle_timeout"`
	MaximumLifetime sandbox.Duration `json:"maximum_lifetime"`
	ETag            string           `json:"etag" doc:"The ETag header, without its quotes."`
	BuiltIn         bool             `json:"built_in"`
	CreatedAt       time.Time        `json:"created_at"`
	UpdatedAt       time.Time        `json:"updated_at"`
}

// ProcessRules say what a command may do.
type ProcessRules struct {
	Background  bool                  `json:"background"`
	InnerFilter sandbox.SyscallFilter `json:"inner_filter"`
}

// FilesystemRules cap one file on its way in or out, and say what a full workspace does.
type FilesystemRules struct {
	UploadBytes   sandbox.Bytes       `json:"upload_bytes"`
	DownloadBytes sandbox.Bytes       `json:"download_bytes"`
	MaxFileBytes  sandbox.Bytes       `json:"max_file_bytes"`
	OnQuota       sandbox.QuotaAction `json:"on_quota"`
}

// Access is a policy's answer to a command that asks for the network.
type Access string

// The answers.
const (
	Deny     Access = "deny"
	Approval Access = "approval"
	Allow    Access = "allow"
)

// NetworkRules are the policy's yes.
type NetworkRules struct {
	Access         Access   `json:"access"`
	PackageInstall Access   `json:"package_install"`
	Destinations   []string `json:"destinations"`
}

// EnvironmentRules say who may set variables.
type EnvironmentRules struct {
	AllowCaller bool `json:"allow_caller"`
}

// OutputRules cap what a command may print.
type OutputRules struct {
	MaximumBytes sandbox.Bytes `json:"maximum_bytes"`
	InlineBytes  sandbox.Bytes `json:"inline_bytes"`
}
