package egress

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
	"golang.org/x/net/publicsuffix"
)

// maxHostBytes leaves room for a name of the greatest length, in any script.
const maxHostBytes = 1024

var (
	errAddress = errors.New("is an IP address; name the host instead")
	errBadName = errors.New("is not a host name; write it like api.example.com")
)

var (
	// Real names have underscores and doubled hyphens, which IDNA's strict rules forbid.
	nameProfile = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))
	// Lengths are checked apart: counting in a pattern slows every program's start.
	namePattern = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)
	// Resolvers and browsers read a name that ends in a number as an address:
	// 127.1, 0x7f.0.0.1, 2130706433.
	numberPattern = regexp.MustCompile(`(^|\.)([0-9]+|0x[0-9a-f]*)$`)
)

// canonicalHost returns the one spelling in which names are compared: ASCII, in
// lower case, without a final dot.
func canonicalHost(host string) (string, error) {
	if len(host) > maxHostBytes {
		return "", errBadName
	}
	if strings.Count(host, ":") >= 2 || strings.HasPrefix(host, "[") {
		return "", errAddress
	}
	name, err := nameProfile.ToASCII(host)
	name = strings.TrimSuffix(name, ".")
	tooLong := len(name) > 253 || slices.ContainsFunc(strings.Split(name, "."), func(label string) bool { return len(label) > 63 })
	if err != nil || tooLong || !namePattern.MatchString(name) {
		return "", errBadName
	}
	if numberPattern.MatchString(name) {
		return "", errAddress
	}
	// What is checked must mean the same to whoever reads it next.
	if again, err := nameProfile.ToASCII(name); err != nil || again != name {
		return "", errBadName
	}
	return name, nil
}

// splitAuthority splits HOST:PORT. Without a port it returns the fallback, which
// is zero where a port is required. A port that isn't one comes back as zero too.
func splitAuthority(authority string, fallback int) (host string, port int) {
	colon := strings.LastIndexByte(authority, ':')
	if colon < 0 || strings.HasSuffix(authority, "]") {
		return authority, fallback
	}
	number, err := strconv.ParseUint(authority[colon+1:], 10, 16)
	if err != nil {
		return authority[:colon], 0
	}
	return authority[:colon], int(number)
}

// sameHost reports whether host is a spelling of the canonical name.
func sameHost(host, name string) bool {
	canonical, err := canonicalHost(host)
	return err == nil && canonical == name
}

// isPublicSuffix reports whether unrelated owners can each have a name directly
// under this one.
func isPublicSuffix(name string) bool {
	suffix, _ := publicsuffix.PublicSuffix(name)
	childSuffix, _ := publicsuffix.PublicSuffix("x." + name)
	return suffix == name || childSuffix == "x."+name
}

// looksPublic reports whether a name lies under a top-level domain of the Internet.
func looksPublic(name string) bool {
	dot := strings.LastIndexByte(name, '.')
	top := name[dot+1:]
	_, delegated := publicsuffix.PublicSuffix("x." + top)
	return dot > 0 && delegated && top != "arpa" && top != "onion"
}
