package sandbox

import "github.com/glovebox-sh/glovebox/egress"

// HasEgress reports whether a command in the sandbox may ask for the network.
func (s Spec) HasEgress() bool {
	return s.Egress.Mode == egress.Allowlist && len(s.Egress.Destinations) > 0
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
