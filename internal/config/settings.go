// Package config holds the operator's settings: their defaults, their file, and
// the combinations that refuse to start. Start at [Load].
package config

import (
	"time"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/telemetry"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
	"github.com/glovebox-sh/glovebox/internal/yamlfile"
)

// Settings is the whole settings file. The YAML names never change.
type Settings struct {
	DeploymentMode string            `yaml:"deployment_mode"`
	AuthMode       string            `yaml:"auth_mode"`
	Mechanism      sandbox.Mechanism `yaml:"mechanism"`
	// Mechanisms are those that a class may pick besides.
	Mechanisms []sandbox.Mechanism `yaml:"mechanisms"`
	MicroVM    nodewire.MicroVM    `yaml:"microvm"`
	Docker     nodewire.Docker     `yaml:"docker"`
	Kubernetes nodewire.Kubernetes `yaml:"kubernetes"`
	// DataDir is empty for the user's default.
	DataDir string `yaml:"data_dir"`
	Image   string `yaml:"image"`

	Limits      sandbox.Limits      `yaml:"limits"`
	Ceilings    sandbox.Limits      `yaml:"ceilings"`
	Capacity    sandbox.Capacity    `yaml:"capacity"`
	Pool        sandbox.Pool        `yaml:"pool"`
	OnQuota     sandbox.QuotaAction `yaml:"on_quota"`
	Output      Output              `yaml:"output"`
	Filesystem  Filesystem          `yaml:"filesystem"`
	Process     Process             `yaml:"process"`
	Environment Environment         `yaml:"environment"`
	Registries  []Registry          `yaml:"registries"`
	Egress      Egress              `yaml:"egress"`
	Network     Network             `yaml:"network"`

	Listen        string           `yaml:"listen"`
	TLS           TLS              `yaml:"tls"`
	NodeListener  NodeListener     `yaml:"node_listener"`
	ShutdownGrace sandbox.Duration `yaml:"shutdown_grace"`
	// IdleTimeout is that of the built-in configurations.
	IdleTimeout sandbox.Duration   `yaml:"idle_timeout"`
	Database    Database           `yaml:"database"`
	Quota       Quota              `yaml:"quota"`
	Audit       Audit              `yaml:"audit"`
	Artifacts   Artifacts          `yaml:"artifacts"`
	Approvals   Approvals          `yaml:"approvals"`
	Telemetry   telemetry.Settings `yaml:"telemetry"`
	OIDC        OIDC               `yaml:"oidc"`
	Delegates   []Delegate         `yaml:"delegates"`
	// Nodes is empty for one node that is control's child.
	Nodes []RemoteNode `yaml:"nodes"`
	Node  NodeService  `yaml:"node"`

	// allowed holds the destinations that were given both yeses at once.
	allowed []egress.Destination
	origins yamlfile.Origins
}

// Output caps what a command may print.
type Output struct {
	// MaximumBytes is for stdout and stderr together.
	MaximumBytes sandbox.Bytes `yaml:"maximum_bytes"`
	// InlineBytes is the most of one stream that a server's result holds.
	InlineBytes sandbox.Bytes `yaml:"inline_bytes"`
}

// Filesystem caps one file on its way in or out of a workspace.
type Filesystem struct {
	UploadBytes   sandbox.Bytes `yaml:"upload_bytes"`
	DownloadBytes sandbox.Bytes `yaml:"download_bytes"`
	// MaxFileBytes applies in both directions.
	MaxFileBytes sandbox.Bytes `yaml:"max_file_bytes"`
}

// Process holds the rules for what a command may do.
type Process struct {
	InnerFilter sandbox.SyscallFilter `yaml:"inner_filter"`
}

// Environment names the variables that pass from control's environment to sandboxes.
type Environment struct {
	Pass []string `yaml:"pass"`
	// PassFile holds more names, one to a line.
	PassFile string `yaml:"pass_file"`
}

// Registry is a login to an image registry.
type Registry struct {
	Registry string `yaml:"registry"`
	Username string `yaml:"username"`
	// Password is a secret's reference, never the secret.
	Password string `yaml:"password"`
	// Tenants may pull from it through the API, with this login.
	Tenants []string `yaml:"tenants"`
}

// developmentMode is the deployment_mode that allows development sandboxes.
const developmentMode = "development"

const defaultTemporaryBytes = 512 << 20

// Default returns the settings that apply without a file.
func Default() *Settings {
	ceilings := sandbox.HardCeilings()
	ceilings.CPUMillicores = 64_000
	ceilings.MemoryBytes = 64 << 30
	ceilings.WorkspaceBytes = 256 << 30
	ceilings.TemporaryBytes = 32 << 30
	ceilings.LifetimeSeconds = 7 * 24 * 60 * 60
	return &Settings{
		DeploymentMode: developmentMode,
		AuthMode:       DevAuth,
		Mechanism:      sandbox.GVisor,
		Docker:         nodewire.Docker{Socket: "/var/run/docker.sock"},
		Kubernetes:     nodewire.Kubernetes{RuntimeClass: defaultRuntimeClass},
		Image:          string(sandbox.HostImage),
		Limits: sandbox.Limits{
			CPUMillicores:      2000,
			MemoryBytes:        2 << 30,
			PIDsMax:            512,
			WorkspaceBytes:     4 << 30,
			InodesMax:          100_000,
			TemporaryBytes:     defaultTemporaryBytes,
			WallClockSeconds:   300,
			FilesChangedMax:    1000,
			StartBudgetSeconds: 30,
			LifetimeSeconds:    24 * 60 * 60,
		},
		Ceilings:   ceilings,
		Capacity:   sandbox.Capacity{Sandboxes: 256, MemoryOvercommit: 8, TaskOvercommit: 8, DiskOvercommit: 16, FreeDiskBytes: 256 << 20},
		Pool:       sandbox.Pool{Size: 8, IdleTimeout: sandbox.Duration(time.Hour)},
		OnQuota:    sandbox.QuotaKill,
		Output:     Output{MaximumBytes: 4 << 20, InlineBytes: 1 << 20},
		Filesystem: Filesystem{UploadBytes: 512 << 20, DownloadBytes: 512 << 20, MaxFileBytes: 512 << 20},
		Process:    Process{InnerFilter: sandbox.DefaultFilter()},
		Egress:     Egress{Mode: egress.Deny},
		Network:    Network{Access: deny, PackageInstall: deny},
		origins:    yamlfile.Origins{},

		Listen:        DefaultListen,
		ShutdownGrace: sandbox.Duration(20 * time.Second),
		IdleTimeout:   sandbox.Duration(15 * time.Minute),
		Database:      Database{MaxConnections: 16},
		Quota:         Quota{SandboxesPerTenant: 1000, SandboxesPerOwner: 250, WorkspacesPerTenant: 10_000, ImageBytesPerTenant: 20 << 30, ArtifactBytesPerTenant: 20 << 30},
		Audit:         Audit{Retention: sandbox.Duration(30 * 24 * time.Hour), MaxEvents: 10_000_000},
		Artifacts:     defaultArtifacts(),
		Approvals:     defaultApprovals(),
		Telemetry:     telemetry.Settings{LogFormat: "text", LogLevel: "info", Traces: telemetry.Traces{SamplePercent: 100}},
		OIDC:          OIDC{OwnerClaim: "sub"},
		Node:          NodeService{ReaperInterval: sandbox.Duration(maxReaperInterval)},
	}
}

// ForNode returns what a node may know of the settings. The id is for the caller to add.
func (s *Settings) ForNode(dataDir string) nodewire.Settings {
	return nodewire.Settings{
		Mechanisms: s.Offered(), MicroVM: s.MicroVM, Docker: s.Docker, Kubernetes: s.Kubernetes,
		DataDir: dataDir, Ceilings: s.Ceilings, Capacity: s.Capacity, Pool: s.Pool, Production: s.Production(),
		Egress: s.egressForNode(), ReaperInterval: s.Node.ReaperInterval, Telemetry: s.Telemetry,
	}
}
