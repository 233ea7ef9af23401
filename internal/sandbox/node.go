package sandbox

import (
	"context"
	"slices"
)

// Node is all the ports of one execution service. Pass on only the port that a
// consumer needs.
type Node interface {
	Environment
	Commands
	Bridge
	Processes
	Contexts
	Workspaces
	Images
	Supervision
	Meters

	// Describe says what the node can enforce with a mechanism or, given none, with
	// its default. One that it doesn't offer is [ErrRejected].
	Describe(ctx context.Context, mechanism Mechanism) (Description, error)
}

// Description says what a node can enforce.
type Description struct {
	Mechanism Mechanism `json:"mechanism"`
	// Rootless says that the node has no root on its host. Production refuses that.
	Rootless bool `json:"rootless"`
	// Emulated says that a hypervisor's boundary is only simulated. Production refuses that.
	Emulated bool `json:"emulated,omitempty"`
	// Facts say how it does so, for people to read.
	Facts []Fact `json:"facts"`
	// Gaps lists the limits that the host can't enforce. Production refuses any.
	Gaps []Gap `json:"gaps"`
}

// Fact is one line about a node, such as its cgroup version.
type Fact struct {
	Subject string `json:"subject"`
	Detail  string `json:"detail"`
}

// Gap is a limit without a hard boundary behind it.
type Gap struct {
	Limit string `json:"limit"`
	// Effect says what happens instead.
	Effect string `json:"effect"`
	Fix    string `json:"fix"`
}

// Mechanism is a way to isolate a sandbox.
type Mechanism string

// The mechanisms.
const (
	GVisor     Mechanism = "gvisor"
	MicroVM    Mechanism = "microvm"
	Kubernetes Mechanism = "kubernetes"
	Docker     Mechanism = "docker"
	Fake       Mechanism = "fake"
)

// Mechanisms returns every mechanism that a setting can name.
func Mechanisms() []Mechanism {
	return []Mechanism{GVisor, MicroVM, Kubernetes, Docker, Fake}
}

// NotOffered returns the refusal of a mechanism that a node lacks. No other ever stands in for it.
func (m Mechanism) NotOffered(offered ...Mechanism) error {
	return ErrRejected.Errorf("the mechanism %.40q is not on this node, which has %q; the operator must add it to the node's mechanisms", m, offered)
}

// IsolatesKernel reports whether a sandbox gets a kernel of its own. The list
// names those that do, so that a new mechanism is refused until it is added.
func (m Mechanism) IsolatesKernel() bool {
	return slices.Contains([]Mechanism{GVisor, MicroVM, Kubernetes}, m)
}
