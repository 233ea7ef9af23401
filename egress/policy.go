package egress

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Mode says whether a policy allows anything.
type Mode string

// The modes. There is none that allows everything.
const (
	// Deny refuses every connection. An empty Mode means the same.
	Deny Mode = "deny"
	// Allowlist allows the policy's destinations.
	Allowlist Mode = "allowlist"
)

// Policy says which hosts may be reached. The zero Policy allows none. It may
// have 1,000 destinations, of 64 ports each.
type Policy struct {
	Mode         Mode          `json:"mode" yaml:"mode"`
	Destinations []Destination `json:"destinations,omitempty" yaml:"destinations"`
}

const (
	maxDestinations = 1000
	maxPorts        = 64
)

// Destination is a host, and the ports at which it may be reached.
type Destination struct {
	// Host is a name, never an address. In *.example.com, the * stands for
	// exactly one label. Case and a final dot don't matter, and a name in
	// Unicode equals its xn-- form.
	Host  string `json:"host" yaml:"host"`
	Ports []int  `json:"ports" yaml:"ports"`
}

// ParseDestination reads HOST:PORT. Its error names the text and the fix.
func ParseDestination(text string) (Destination, error) {
	if err := refuseURL(text); err != nil {
		return Destination{}, fmt.Errorf("%.300q %w", text, err)
	}
	host, port := splitAuthority(text, -1)
	pattern, err := canonicalPattern(host)
	switch {
	case strings.Count(text, ":") >= 2:
		err = errAddress
	case err == nil && port < 0:
		err = fmt.Errorf("has no port; write %s:443 for HTTPS", pattern)
	case err == nil && port == 0:
		err = errors.New("has a bad port; give one from 1 to 65535")
	}
	if err != nil {
		return Destination{}, fmt.Errorf("%.300q %w", text, err)
	}
	return Destination{Host: pattern, Ports: []int{port}}, nil
}

func refuseURL(text string) error {
	switch {
	case strings.Contains(text, "://"):
		return errors.New("has a scheme; give only the host and the port, such as 443 for https")
	case strings.ContainsAny(text, "/?#@"):
		return errors.New("has more than a host and a port; an allowlist takes no path, user or address range")
	}
	return nil
}

// canonicalPattern is [canonicalHost] for a name that may have a wildcard.
func canonicalPattern(host string) (string, error) {
	base, wild := strings.CutPrefix(host, "*.")
	if strings.Contains(base, "*") {
		return "", errors.New("has a misplaced *; a wildcard is one whole label at the left, as in *.example.com")
	}
	name, err := canonicalHost(base)
	switch {
	case err != nil:
		return "", err
	case wild && isPublicSuffix(name):
		return "", fmt.Errorf("covers a public suffix, under which anyone can get a name; name a domain, as in *.example.%s", name)
	case name == "localhost" || strings.HasSuffix(name, ".localhost"):
		return "", errors.New("is loopback, which is always denied; a sandbox reaches its own loopback without being allowed")
	case !strings.Contains(name, "."):
		return "", errors.New("has no domain; write the whole name, like api.example.com")
	case wild:
		return "*." + name, nil
	}
	return name, nil
}

// canonical returns a copy of the destination, as it is compared.
func (d Destination) canonical() (Destination, error) {
	pattern, err := canonicalPattern(d.Host)
	switch {
	case refuseURL(d.Host) != nil:
		err = refuseURL(d.Host)
	case strings.Count(d.Host, ":") == 1:
		err = errors.New("has a port in its host; put that under ports, as in ports: [443]")
	case err != nil:
	case len(d.Ports) == 0:
		err = errors.New("has no port; add ports: [443] for HTTPS")
	case len(d.Ports) > maxPorts:
		err = fmt.Errorf("has over %d ports; list fewer", maxPorts)
	case slices.Min(d.Ports) < 1 || slices.Max(d.Ports) > 65535:
		err = errors.New("has a bad port; give each from 1 to 65535")
	}
	if err != nil {
		return Destination{}, fmt.Errorf("the destination %.300q %w", d.Host, err)
	}
	return Destination{Host: pattern, Ports: slices.Clone(d.Ports)}, nil
}

// Validate returns an error that names the first bad entry, and the fix.
func (p Policy) Validate() error {
	_, err := p.compile()
	return err
}

// Covers reports whether the policy allows all that the destination does. It is
// false if either is invalid.
func (p Policy) Covers(destinations ...Destination) bool {
	list, err := p.compile()
	return err == nil && !slices.ContainsFunc(destinations, func(wanted Destination) bool {
		wanted, err := wanted.canonical()
		return err != nil || slices.ContainsFunc(wanted.Ports, func(port int) bool { return list.judge(wanted.Host, port) != Listed })
	})
}

// allowlist holds the ports of each canonical name or pattern. It is nil for [Deny].
type allowlist map[string][]int

func (p Policy) compile() (allowlist, error) {
	if p.Mode != "" && p.Mode != Deny && p.Mode != Allowlist {
		return nil, fmt.Errorf("the mode is %.40q; use %q or %q, as no mode allows everything", p.Mode, Deny, Allowlist)
	}
	if len(p.Destinations) > maxDestinations {
		return nil, fmt.Errorf("there are over %d destinations; list fewer, or use wildcards", maxDestinations)
	}
	list := allowlist{}
	for _, destination := range p.Destinations {
		destination, err := destination.canonical()
		if err != nil {
			return nil, err
		}
		list[destination.Host] = append(list[destination.Host], destination.Ports...)
	}
	if p.Mode != Allowlist {
		return nil, nil
	}
	return list, nil
}

func (l allowlist) judge(name string, port int) Reason {
	_, parent, _ := strings.Cut(name, ".")
	exact, wild := l[name], l["*."+parent]
	switch {
	case l == nil:
		return EgressDenied
	case slices.Contains(exact, port) || slices.Contains(wild, port):
		return Listed
	case exact != nil || wild != nil:
		return PortNotAllowed
	}
	return HostNotAllowed
}
