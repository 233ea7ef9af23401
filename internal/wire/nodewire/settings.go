package nodewire

import (
	"net/netip"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/telemetry"
)

// Settings are that node's arguments, which joined together are JSON. They hold no secret.
type Settings struct {
	// Mechanisms begins with the default.
	Mechanisms []sandbox.Mechanism `json:"mechanisms"`
	MicroVM    MicroVM             `json:"microvm"`
	Docker     Docker              `json:"docker"`
	Kubernetes Kubernetes          `json:"kubernetes"`
	DataDir    string              `json:"data_dir"`
	Ceilings   sandbox.Limits      `json:"ceilings"`
	Capacity   sandbox.Capacity    `json:"capacity"`
	Pool       sandbox.Pool        `json:"pool"`
	Production sandbox.Production  `json:"production"`
	Egress     Egress              `json:"egress"`
	Telemetry  telemetry.Settings  `json:"telemetry"`
	// NodeID is empty for a node that has no reaper and no persistent volumes.
	NodeID         string           `json:"node_id"`
	ReaperInterval sandbox.Duration `json:"reaper_interval"`
}

// Egress is the operator's part of what sandboxes may reach.
type Egress struct {
	Listed          egress.Policy  `json:"listed"`
	DeniedAddresses []netip.Prefix `json:"denied_addresses"`
	ParentProxy     string         `json:"parent_proxy"`
}

// Options returns the options of an evaluator on that node.
func (e Egress) Options() egress.Options {
	return egress.Options{DeniedAddresses: e.DeniedAddresses, ParentProxy: e.ParentProxy}
}

// Docker is the settings of the mechanism docker.
type Docker struct {
	// Socket is the path of the daemon's Unix socket.
	Socket string `json:"socket" yaml:"socket"`
}
