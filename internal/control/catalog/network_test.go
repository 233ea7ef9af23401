//go:build linux

package catalog

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

func TestEgressNeedsBothYeses(t *testing.T) {
	db := stores.SQLite(t)
	c := start(t, db, operatorSettings)
	granted := func(c *Catalog, id string) string { return strings.Join(flatten(resolve(t, c, ada, id).Egress), " ") }
	publish := func(network string) {
		apply(t, c, aPolicy+"network:\n  "+network+"\n---\n{kind: Configuration, name: a, class: default, policy: a}")
	}
	const unmarked = "*.example.org:443 api.example.com:443"
	const all = unmarked + " pypi.example.net:443"
	for network, want := range map[string]string{
		"{}":                       "",
		"{package_install: allow}": "",
		"{access: allow}":          unmarked,
		"{access: approval}":       unmarked,
		"{access: allow, package_install: allow}":                 all,
		"{access: approval, package_install: approval}":           all,
		"{access: allow, package_install: approval}":              all,
		"{access: allow, destinations: []}":                       "",
		"access: allow\n  destinations:\n# - api.example.com:443": "",
		"{access: allow, destinations: ['a.example.org:443']}":    "a.example.org:443",
		"{access: allow, destinations: ['pypi.example.net:443']}": "",
	} {
		publish(network)
		if got := granted(c, "a"); got != want {
			t.Errorf("%q: got %q, want %q", network, got, want)
		}
	}

	for network, want := range map[string]string{
		"{access: allow, package_install: allow}": "", "{access: approval}": "",
		"{access: allow, package_install: approval}": "pypi.example.net:443", "{access: approval, package_install: approval}": "pypi.example.net:443",
	} {
		publish(network)
		assertEqual(t, strings.Join(resolve(t, c, ada, "a").HeldPackages, " "), want)
	}

	publish("{access: allow}")
	assertEqual(t, granted(c, "default"), "")
	assertEqual(t, granted(start(t, db, operatorSettings+"network: {access: allow}"), "default"), unmarked)
	assertEqual(t, granted(start(t, db, operatorSettings+"network: {access: allow, package_install: allow}"), "default"), all)
	assertEqual(t, granted(start(t, db, "egress: {mode: allowlist, destinations: ['a.example.org:443', 'new.example.com:443']}"), "a"), "a.example.org:443")
	assertEqual(t, resolve(t, start(t, db, ""), ada, "a").Egress, egress.Policy{Mode: egress.Deny})

	flagged := loadSettings(t, operatorSettings)
	flagged.Allow(egress.Destination{Host: "pypi.example.net", Ports: []int{443}})
	c, err := Open(t.Context(), db, flagged, fixedImages{})
	check(t, err)
	assertEqual(t, granted(c, "default"), "pypi.example.net:443")
}

// The evaluator is the oracle.
func TestAnIntersectionAllowsWhatBothSidesDo(t *testing.T) {
	var destinations []egress.Destination
	for _, host := range []string{"example.com", "*.example.com", "a.example.com", "A.example.com.", "*.a.example.com", "b.a.example.com", "bücher.example.com"} {
		destinations = append(destinations, egress.Destination{Host: host, Ports: []int{44}}, egress.Destination{Host: host, Ports: []int{443}})
	}
	random := rand.New(rand.NewPCG(1, 2))
	some := func() egress.Policy {
		policy := egress.Policy{Mode: egress.Allowlist}
		for _, i := range random.Perm(len(destinations))[:random.IntN(8)] {
			policy.Destinations = append(policy.Destinations, destinations[i])
		}
		return policy
	}
	for range 200 {
		a, b := some(), some()
		both := endpoints(flatten(a)).intersect(flatten(b)).policy()
		for _, d := range destinations {
			if got := both.Covers(d); got != (a.Covers(d) && b.Covers(d)) {
				t.Fatalf("the intersection of %v and %v is %v, which is wrong about %v", a, b, both, d)
			}
		}
	}
}

func TestManyPortsOfOneHostStayValid(t *testing.T) {
	var many endpoints
	for port := range 3 * maxPorts {
		many = append(many, endpoint("a.example.com", 1000+port))
	}
	check(t, many.policy().Validate())
	assertEqual(t, flatten(many.policy()), many)
}
