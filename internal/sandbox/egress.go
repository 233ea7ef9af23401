package sandbox

import (
	"sort"

	"github.com/glovebox-sh/glovebox/egress"
)

// HasEgress reports whether a command in the sandbox may ask for the network.
func (s Spec) HasEgress() bool {
	return s.Egress.Mode == egress.Allowlist && len(s.Egress.Destinations) > 0
}

// CheckEgress refuses a command that asks for more of the network than the sandbox has.
func (s Spec) CheckEgress(command Command) error {
	switch {
	case !command.Network && len(command.Destinations) > 0:
		return ErrRejected.Errorf("the command names destinations, and does not ask for the network; ask for it, or name none")
	case command.Network && !s.HasEgress():
		return ErrRejected.Errorf("the command asks for the network, and this sandbox has no egress")
	case len(command.Destinations) == 0:
		return nil
	}
	if err := command.Egress().Validate(); err != nil {
		return ErrRejected.Errorf("%v", err)
	}
	if d, found := Uncovered(s.Egress, command.Destinations); found {
		return ErrRejected.Errorf("the sandbox's egress does not cover %s with the ports %v; name only destinations that it has", d.Host, d.Ports)
	}
	return nil
}

// Egress returns the policy of a command that has destinations of its own.
func (c Command) Egress() egress.Policy {
	return egress.Policy{Mode: egress.Allowlist, Destinations: c.Destinations}
}

// Uncovered returns the first of the destinations that the policy does not cover.
func Uncovered(policy egress.Policy, destinations []egress.Destination) (_ egress.Destination, found bool) {
	// Each question compiles the policy, so ask few.
	i := sort.Search(len(destinations), func(i int) bool { return !policy.Covers(destinations[:i+1]...) })
	if i == len(destinations) {
		return egress.Destination{}, false
	}
	return destinations[i], true
}

// MaxEgressRefusals caps the entries of one result's EgressRefusals. The node's
// log has every decision.
const MaxEgressRefusals = 32

// EgressRefusal counts a command's connections that were refused, or failed,
// for one reason.
type EgressRefusal struct {
	// Host is as the command asked for it, and so is untrusted.
	Host    string         `json:"host"`
	Port    int            `json:"port"`
	Outcome egress.Outcome `json:"outcome"`
	Reason  egress.Reason  `json:"reason"`
	Count   int64          `json:"count"`
}
