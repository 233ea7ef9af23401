package config

import (
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/egress"
)

const twoDestinations = "egress: {mode: allowlist, destinations: [api.example.com:443, {host: packages.example.com, ports: [443], package_install: true}]}\n"

func hostsOf(policy egress.Policy) string {
	var hosts []string
	for _, destination := range policy.Destinations {
		hosts = append(hosts, strings.TrimSuffix(destination.Host, ".example.com"))
	}
	return strings.Join(hosts, " ")
}

func TestWhatTheNetworkSettingsGrant(t *testing.T) {
	for _, c := range []struct {
		access, packageInstall string
		allowFlag              bool
		// The built-in policies' access and hosts, and the hosts of `run`.
		want [3]string
	}{
		{deny, approval, false, [3]string{deny, "", ""}},
		{deny, approval, true, [3]string{allow, "flag", "flag"}},
		{approval, deny, false, [3]string{approval, "api", ""}},
		{approval, allow, false, [3]string{approval, "api packages", ""}},
		{approval, approval, true, [3]string{approval, "flag api packages", "flag"}},
		{allow, approval, false, [3]string{allow, "api packages", "api"}},
		{allow, allow, true, [3]string{allow, "flag api packages", "flag api packages"}},
	} {
		s := mustLoad(t, twoDestinations+"network: {access: "+c.access+", package_install: "+c.packageInstall+"}")
		if c.allowFlag {
			s.Allow(egress.Destination{Host: "flag.example.com", Ports: []int{443}})
		}
		access, packageInstall, destinations := s.BuiltInNetwork()
		if got := [3]string{access, hostsOf(destinations), hostsOf(s.GrantedEgress())}; got != c.want || packageInstall != c.packageInstall {
			t.Errorf("%+v: got %q, with package_install %s", c, got, packageInstall)
		}
	}
}
