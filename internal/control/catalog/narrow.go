package catalog

import (
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

// Only returns the snapshot with no destinations but those on some hosts, which may
// have wildcards. It refuses a host that the snapshot doesn't wholly allow.
func (r Resolved) Only(hosts []string) (Resolved, error) {
	if err := checkEntries("network", len(hosts)); err != nil {
		return r, err
	}
	var ports []int
	for _, destination := range r.Egress.Destinations {
		ports = append(ports, destination.Ports...)
	}
	slices.Sort(ports)
	ports = slices.Compact(ports)
	all, held := endpoints(r.Destinations()), endpoints(r.HeldPackages)
	var kept []string
	for _, host := range hosts {
		named, err := egress.ParseDestination(host + ":1")
		if err != nil || strings.Contains(host, ":") {
			return r, fault.Field("network", "names %.260q; a sandbox is allowed hosts by name alone, such as api.example.com or *.example.com, and never addresses", host)
		}
		before := len(kept)
		for _, port := range ports {
			if wanted := endpoint(named.Host, port); all.covers(wanted) && !held.covers(wanted) {
				kept = append(kept, wanted)
			}
		}
		if len(kept) == before {
			return r, fault.Forbidden.Errorf("the policy %q doesn't allow the host %q, and a sandbox can only narrow its policy; "+
				"use a configuration whose policy allows it, or start the service with --allow HOST:PORT", r.Policy.Name, named.Host).With("field", "network")
		}
	}
	r.Egress, r.HeldPackages = endpoints(sortedSet(kept)).policy(), nil
	return r, nil
}
