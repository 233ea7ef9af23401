package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

// NetworkSpec becomes [NetworkRules].
type NetworkSpec struct {
	Access         Access `json:"access,omitempty" yaml:"access" enum:"deny,approval,allow" default:"deny"`
	PackageInstall Access `json:"package_install,omitempty" yaml:"package_install" enum:"deny,approval,allow" default:"deny" doc:"The further yes that destinations marked package_install need."`
	// Destinations is a pointer so that a list whose entries are all commented out means none.
	Destinations *[]string `json:"destinations,omitzero" yaml:"destinations" doc:"Each as host:port, from among the operator's. The default is all that the operator lists now."`
}

// endpoints is a sorted set of canonical "host:port". Unlike an [egress.Policy]
// it can be searched without being compiled, which a sandbox's start can't afford.
type endpoints []string

// flatten takes a policy that is valid.
func flatten(policy egress.Policy) []string {
	var list []string
	for _, destination := range policy.Destinations {
		canonical, _ := egress.ParseDestination(destination.Host + ":1")
		for _, port := range destination.Ports {
			list = append(list, endpoint(canonical.Host, port))
		}
	}
	return sortedSet(list)
}

func endpoint(host string, port int) string { return host + ":" + strconv.Itoa(port) }

func (e endpoints) covers(wanted string) bool {
	_, parent, _ := strings.Cut(wanted, ".")
	_, exact := slices.BinarySearch(e, wanted)
	_, wild := slices.BinarySearch(e, "*."+parent)
	return exact || wild
}

// intersect keeps the narrower entry, where one side has a wildcard.
func (e endpoints) intersect(other endpoints) endpoints {
	return sortedSet(slices.DeleteFunc(slices.Concat(e, other), func(entry string) bool { return !e.covers(entry) || !other.covers(entry) }))
}

// maxPorts is how many an [egress.Destination] can hold.
const maxPorts = 64

func (e endpoints) policy() egress.Policy {
	if len(e) == 0 {
		return egress.Policy{Mode: egress.Deny}
	}
	var list []egress.Destination
	for _, entry := range e {
		host, digits, _ := strings.Cut(entry, ":")
		port, _ := strconv.Atoi(digits) // No evaluator would take zero.
		if last := len(list) - 1; last >= 0 && list[last].Host == host && len(list[last].Ports) < maxPorts {
			list[last].Ports = append(list[last].Ports, port)
		} else {
			list = append(list, egress.Destination{Host: host, Ports: []int{port}})
		}
	}
	return egress.Policy{Mode: egress.Allowlist, Destinations: list}
}

// operatorEgress is the operator's yes.
type operatorEgress struct {
	listed endpoints
	// unmarked leaves out what needs the yes to package_install.
	unmarked endpoints
}

func newOperatorEgress(settings *config.Settings) operatorEgress {
	withoutPackages := *settings
	withoutPackages.Network = config.Network{Access: string(Allow), PackageInstall: string(Deny)}
	return operatorEgress{listed: flatten(settings.ListedEgress()), unmarked: flatten(withoutPackages.GrantedEgress())}
}

// choose checks a policy's choice from the operator's list.
func (o operatorEgress) choose(spec NetworkSpec) (NetworkRules, error) {
	network := NetworkRules{Access: cmp.Or(spec.Access, Deny), PackageInstall: cmp.Or(spec.PackageInstall, Deny), Destinations: o.listed}
	err := cmp.Or(
		oneOf("network.access", network.Access, Deny, Approval, Allow),
		oneOf("network.package_install", network.PackageInstall, Deny, Approval, Allow))
	if err != nil || spec.Destinations == nil {
		return network, err
	}
	if count := len(*spec.Destinations); count > len(o.listed) {
		if err := checkEntries("network.destinations", count); err != nil {
			return network, err
		}
	}
	chosen := make([]string, len(*spec.Destinations))
	for i, text := range *spec.Destinations {
		field := fmt.Sprintf("network.destinations[%d]", i)
		destination, err := egress.ParseDestination(text)
		if err != nil {
			return network, refuse(field, err)
		}
		if chosen[i] = endpoint(destination.Host, destination.Ports[0]); !o.listed.covers(chosen[i]) {
			return network, fault.Field(field, "is %q, which the operator does not allow; ask for it in the settings' egress.destinations, with egress.mode allowlist", chosen[i])
		}
	}
	network.Destinations = sortedSet(chosen)
	return network, nil
}

// grant returns what has both yeses today, and the part of it for which a person
// must approve of package installs.
func (o operatorEgress) grant(network NetworkRules) (granted, held endpoints) {
	if network.Access != Allow && network.Access != Approval {
		return nil, nil
	}
	unmarked, all := o.unmarked.intersect(network.Destinations), o.listed.intersect(network.Destinations)
	if network.PackageInstall == Allow {
		return all, nil
	} else if network.PackageInstall != Approval {
		return unmarked, nil
	}
	return all, slices.DeleteFunc(slices.Clone(all), unmarked.covers)
}

// Destinations returns the snapshot's egress as host:port, sorted.
func (r Resolved) Destinations() []string { return flatten(r.Egress) }

// Narrow returns those of the snapshot's destinations that are in a list.
func (r Resolved) Narrow(list []string) []egress.Destination {
	return endpoints(r.Destinations()).intersect(sortedSet(list)).policy().Destinations
}
