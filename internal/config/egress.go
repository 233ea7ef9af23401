package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
)

// Egress is the operator's yes: all that any sandbox could be allowed to reach.
type Egress struct {
	Mode         egress.Mode   `yaml:"mode"`
	Destinations []Destination `yaml:"destinations"`
	// DeniedAddresses holds addresses and ranges, besides those always denied.
	DeniedAddresses []string `yaml:"denied_addresses"`
	ParentProxy     string   `yaml:"parent_proxy"`
}

// Destination is one of the operator's. A file may also give it as HOST:PORT.
type Destination struct {
	Host  string `yaml:"host"`
	Ports []int  `yaml:"ports"`
	// PackageInstall says that it takes a yes of its own.
	PackageInstall bool `yaml:"package_install"`
}

// SetShorthand implements [yamlfile.Shorthand].
func (d *Destination) SetShorthand(text string) error {
	destination, err := egress.ParseDestination(text)
	if err != nil {
		return fmt.Errorf("the destination %w", err)
	}
	*d = Destination{Host: destination.Host, Ports: destination.Ports}
	return nil
}

// Network is the policy's yes.
type Network struct {
	Access         string `yaml:"access"`
	PackageInstall string `yaml:"package_install"`
}

const (
	allow    = "allow"
	approval = "approval"
	deny     = "deny"

	maxDeniedAddresses = 1000
)

// Allow gives a destination both yeses at once, as --allow does.
func (s *Settings) Allow(destination egress.Destination) {
	s.allowed = append(s.allowed, destination)
}

// ListedEgress returns what has the operator's yes.
func (s *Settings) ListedEgress() egress.Policy {
	return s.egressPolicy(func(Destination) bool { return true })
}

// GrantedEgress returns what has both yeses with nobody asked, and so what `run` gives a sandbox.
func (s *Settings) GrantedEgress() egress.Policy {
	return s.egressPolicy(func(d Destination) bool {
		return s.Network.Access == allow && (!d.PackageInstall || s.Network.PackageInstall == allow)
	})
}

// BuiltInNetwork returns the rules of a server's built-in policies. A policy has
// one access, so under approval what --allow names needs approval too.
func (s *Settings) BuiltInNetwork() (access, packageInstall string, destinations egress.Policy) {
	destinations = s.egressPolicy(func(d Destination) bool {
		return s.Network.Access != deny && (!d.PackageInstall || s.Network.PackageInstall != deny)
	})
	switch {
	case destinations.Mode == egress.Deny:
		access = deny
	case s.Network.Access == approval:
		access = approval
	default:
		access = allow
	}
	return access, s.Network.PackageInstall, destinations
}

func (s *Settings) egressPolicy(include func(Destination) bool) egress.Policy {
	destinations := slices.Clone(s.allowed)
	for _, d := range s.Egress.Destinations {
		if s.Egress.Mode == egress.Allowlist && include(d) {
			destinations = append(destinations, d.plain())
		}
	}
	if len(destinations) == 0 {
		return egress.Policy{Mode: egress.Deny}
	}
	return egress.Policy{Mode: egress.Allowlist, Destinations: destinations}
}

func (d Destination) plain() egress.Destination {
	return egress.Destination{Host: d.Host, Ports: d.Ports}
}

func (s *Settings) egressForNode() nodewire.Egress {
	forNode := nodewire.Egress{Listed: s.ListedEgress(), ParentProxy: s.Egress.ParentProxy}
	for _, text := range s.Egress.DeniedAddresses {
		// Load has checked it. Were it bad, no evaluator would take the zero range.
		prefix, _ := parseRange(text)
		forNode.DeniedAddresses = append(forNode.DeniedAddresses, prefix)
	}
	return forNode
}

func parseRange(text string) (netip.Prefix, error) {
	if address, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(address, address.BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return netip.Prefix{}, fmt.Errorf("%.80q is not an address or a range; write it like 198.51.100.0/24", text)
	}
	return prefix, nil
}

// checkPackageMarks refuses a mark that another destination would make pointless.
// The destinations must be valid.
func (s *Settings) checkPackageMarks() error {
	unmarkedPorts := map[string][]int{}
	pattern := func(d Destination) string {
		canonical, _ := egress.ParseDestination(d.Host + ":1")
		return canonical.Host
	}
	for _, d := range s.Egress.Destinations {
		if !d.PackageInstall {
			unmarked := pattern(d)
			unmarkedPorts[unmarked] = append(unmarkedPorts[unmarked], d.Ports...)
		}
	}
	for i, d := range s.Egress.Destinations {
		if !d.PackageInstall {
			continue
		}
		marked := pattern(d)
		_, parent, _ := strings.Cut(marked, ".")
		open := slices.Concat(unmarkedPorts[marked], unmarkedPorts["*."+parent])
		if slices.ContainsFunc(d.Ports, func(port int) bool { return slices.Contains(open, port) }) {
			return s.Blame(fmt.Sprintf("egress.destinations[%d]", i),
				fmt.Errorf("the destination %q is marked package_install, but an unmarked one allows it too; mark that one, or narrow it", d.Host))
		}
	}
	return nil
}

// MissingYeses lists the settings that keep one of the operator's destinations
// from sandboxes. It is empty for a destination that the operator hasn't written.
func (s *Settings) MissingYeses(wanted egress.Destination) []string {
	var written, unmarked bool
	for _, d := range s.Egress.Destinations {
		if (egress.Policy{Mode: egress.Allowlist, Destinations: []egress.Destination{d.plain()}}).Covers(wanted) {
			written, unmarked = true, unmarked || !d.PackageInstall
		}
	}
	var missing []string
	if written && s.Egress.Mode != egress.Allowlist {
		missing = append(missing, "egress.mode to allowlist")
	}
	if written && s.Network.Access != allow {
		missing = append(missing, toAllow("network.access", s.Network.Access))
	}
	if written && !unmarked && s.Network.PackageInstall != allow {
		missing = append(missing, toAllow("network.package_install", s.Network.PackageInstall))
	}
	return missing
}

func toAllow(setting, value string) string {
	if value == approval {
		return setting + " to allow (approval is for a server: `glovebox run` has nobody to ask)"
	}
	return setting + " to allow"
}

// checkEgress tries each entry alone, so as to blame its own line.
func (s *Settings) checkEgress() error {
	_, parent := egress.New(egress.Policy{}, egress.Options{ParentProxy: s.Egress.ParentProxy})
	errs := []error{
		s.Blame("egress.mode", egress.Policy{Mode: s.Egress.Mode}.Validate()),
		s.Blame("egress.parent_proxy", parent),
		oneOf(s, "network.access", s.Network.Access, deny, approval, allow),
		oneOf(s, "network.package_install", s.Network.PackageInstall, deny, approval, allow),
	}
	for i, d := range s.Egress.Destinations {
		errs = append(errs, s.Blame(fmt.Sprintf("egress.destinations[%d]", i), egress.Policy{Destinations: []egress.Destination{d.plain()}}.Validate()))
	}
	for i, text := range s.Egress.DeniedAddresses {
		_, err := parseRange(text)
		if i == maxDeniedAddresses {
			err = fmt.Errorf("there are over %d denied addresses; use wider ranges", maxDeniedAddresses)
		}
		errs = append(errs, s.Blame(fmt.Sprintf("egress.denied_addresses[%d]", i), err))
	}
	if err := cmp.Or(append(errs, s.Blame("egress.destinations", s.ListedEgress().Validate()))...); err != nil {
		return err
	}
	return s.checkPackageMarks()
}
