package egress

import (
	"slices"
	"strconv"
	"strings"
	"testing"
)

func allowing(host string, ports ...int) Policy {
	return Policy{Mode: Allowlist, Destinations: []Destination{{Host: host, Ports: ports}}}
}

func TestBadHostNamesTheEntryAndTheFix(t *testing.T) {
	for fix, hosts := range map[string][]string{
		"give only the host and the port": {"https://api.example.com", "tcp://api.example.com"},
		"takes no path":                   {"api.example.com/v1", "me@api.example.com", "203.0.113.0/24", "api.example.com?"},
		"name the host instead": {
			"203.0.113.7", "203.0.113.7.", "127.1", "2130706433", "0x7f000001", "0X7F.0.0.1", "0177.0.0.1", "0x",
			"１２７。０。０。１", "①.②.③.④", "*.0.113.7", "example.1", "::1", "[::1]", "[2001:db8::1]", "::ffff:203.0.113.7", "fe80::1%eth0",
		},
		"name a domain":            {"*.com", "*.COM.", "*.co.uk", "*.github.io", "*.s3.amazonaws.com", "*.compute.amazonaws.com", "*.ck", "*.internal", "*.рф"},
		"one whole label":          {"*", "*.*.example.com", "api.*.com", "*api.example.com", "api*.example.com", "**.example.com", "example.*"},
		"is loopback":              {"localhost", "LOCALHOST.", "app.localhost"},
		"write the whole name":     {"intranet"},
		"write it like api.exampl": {"", ".", "*.", ".example.com", "a..com", "example.com..", "a b.com", "a.com\n", "a\x00.com", "＊.example.com", "xn--a.com", strings.Repeat("a", 64) + ".com", strings.Repeat("a.", 126) + "com"},
	} {
		for _, host := range hosts {
			mentions(t, allowing(host, 443).Validate(), strconv.Quote(host), fix)
			_, err := ParseDestination(host + ":443")
			mentions(t, err, strconv.Quote(host+":443"), fix)
		}
	}
}

func TestBadPolicy(t *testing.T) {
	for _, test := range []struct {
		policy Policy
		want   []string
	}{
		{allowing(listedHost), []string{listedHost, "add ports: [443]"}},
		{allowing(listedHost+":443", 443), []string{listedHost, "put that under ports"}},
		{allowing(listedHost, 443, 0), []string{listedHost, "1 to 65535"}},
		{allowing(listedHost, 65536), []string{listedHost, "1 to 65535"}},
		{allowing(listedHost, slices.Repeat([]int{1}, maxPorts+1)...), []string{listedHost, "list fewer"}},
		{Policy{Mode: "allow"}, []string{`"allow"`, `use "deny" or "allowlist"`}},
		{Policy{Mode: Deny, Destinations: []Destination{{"*.com", []int{443}}}}, []string{"*.com"}},
		{Policy{Mode: Allowlist, Destinations: make([]Destination, maxDestinations+1)}, []string{"list fewer"}},
	} {
		mentions(t, test.policy.Validate(), test.want...)
		_, err := New(test.policy, Options{})
		mentions(t, err, test.want...)
	}
}

func TestParseDestination(t *testing.T) {
	for text, want := range map[string]Destination{
		"API.Example.com.:1":  {listedHost, []int{1}},
		"*.bücher.de:65535":   {"*.xn--bcher-kva.de", []int{65535}},
		"*.example.co.uk:443": {"*.example.co.uk", []int{443}},
	} {
		got, err := ParseDestination(text)
		check(t, err)
		equal(t, text, got, want)
	}
	_, err := ParseDestination(listedHost)
	mentions(t, err, "write api.example.com:443")
	for _, port := range []string{"", "0", "65536", "-1", "+443", "https", "80,443"} {
		_, err := ParseDestination(listedHost + ":" + port)
		mentions(t, err, listedHost, "1 to 65535")
	}
}

func TestMatching(t *testing.T) {
	e := mustNew(t, Policy{Mode: Allowlist, Destinations: []Destination{
		{"API.example.com.", []int{443}},
		{listedHost, []int{80}},
		{"*.example.org", []int{443}},
		{"ssh.example.org", []int{22}},
		{"straße.de", []int{443}},
	}}, new(world).options())
	for want, authorities := range map[Reason][]string{
		Listed: {
			"api.example.com:443", "api.example.com:80", "Api.EXAMPLE.com.:443", "ａｐｉ。example。com:443",
			"a.example.org:443", "_a.example.org:443", "r1---sn.example.org:443", "ü.example.org:443", "7.example.org:443",
			"ssh.example.org:22", "ssh.example.org:443", "straße.de:443", "XN--strae-oqa.de:443",
		},
		HostNotAllowed: {
			"example.com:443", "x.api.example.com:443", "xapi.example.com:443", "api.example.com.other.net:443",
			"example.org:443", "a.b.example.org:443", "a。b.example.org:443", "aexample.org:443", "strasse.de:443", "аpi.example.com:443",
		},
		PortNotAllowed: {"api.example.com:444", "a.example.org:22"},
		IPAddress:      {"203.0.113.7:443", "0xcb007107:443", "[2001:db8::1]:443"},
		BadHost: {
			"*.example.org:443", ".example.org:443", "api.example.com..:443", "a/b.example.org:443", "a@b.example.org:443",
			"a\x00.example.org:443", "\xff.example.org:443", "xn--api-.example.com:443", "api.example.com:0", ":443",
		},
	} {
		for _, authority := range authorities {
			host, port := splitAuthority(authority, 0)
			equal(t, authority, e.Decide(t.Context(), host, port).Reason, want)
		}
	}
	equal(t, "a port that wraps to 443", e.Decide(t.Context(), listedHost, 1<<16+443).Reason, BadHost)
}

func TestOnlyAnAllowlistAllows(t *testing.T) {
	for _, mode := range []Mode{"", Deny} {
		e := mustNew(t, Policy{Mode: mode, Destinations: testPolicy.Destinations}, new(world).options())
		equal(t, "reason", e.Decide(t.Context(), listedHost, 443).Reason, EgressDenied)
	}
}

func TestEvaluatorKeepsThePolicyItWasGiven(t *testing.T) {
	policy := allowing(listedHost, 443)
	e := mustNew(t, policy, new(world).options())
	policy.Destinations[0].Ports[0] = 22
	equal(t, "reason", e.Decide(t.Context(), listedHost, 22).Reason, PortNotAllowed)
}

func TestCovers(t *testing.T) {
	for _, test := range []struct {
		wanted Destination
		want   bool
	}{
		{Destination{"API.example.com.", []int{443, 80}}, true},
		{Destination{"a.example.org", []int{443}}, true},
		{Destination{"*.example.org", []int{443}}, true},
		{Destination{listedHost, []int{443, 22}}, false},
		{Destination{listedHost, nil}, false},
		{Destination{"*.example.com", []int{443}}, false},
		{Destination{"*.a.example.org", []int{443}}, false},
		{Destination{"example.org", []int{443}}, false},
	} {
		equal(t, test.wanted.Host, testPolicy.Covers(testPolicy.Destinations[0], test.wanted), test.want)
		equal(t, "under deny", Policy{Destinations: testPolicy.Destinations}.Covers(test.wanted), false)
	}
	equal(t, "an invalid policy", allowing("*.com", 443).Covers(), false)
}
