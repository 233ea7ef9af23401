package egress

import (
	"net"
	"net/netip"
	"slices"
)

// deniedRanges are searched in order.
var deniedRanges = []struct {
	netip.Prefix
	reason Reason
}{
	// Cloud metadata is listed by itself, so that no edit of a wider range can expose it.
	{netip.MustParsePrefix("169.254.169.254/32"), MetadataAddress},
	{netip.MustParsePrefix("168.63.129.16/32"), MetadataAddress},
	{netip.MustParsePrefix("169.254.0.0/16"), LinkLocalAddress},
	{netip.MustParsePrefix("127.0.0.0/8"), LoopbackAddress},
	{netip.MustParsePrefix("10.0.0.0/8"), PrivateAddress},
	{netip.MustParsePrefix("100.64.0.0/10"), PrivateAddress},
	{netip.MustParsePrefix("172.16.0.0/12"), PrivateAddress},
	{netip.MustParsePrefix("192.168.0.0/16"), PrivateAddress},
	{netip.MustParsePrefix("0.0.0.0/8"), ReservedAddress},
	{netip.MustParsePrefix("192.0.0.0/24"), ReservedAddress},
	{netip.MustParsePrefix("198.18.0.0/15"), ReservedAddress},
	{netip.MustParsePrefix("224.0.0.0/4"), ReservedAddress},
	{netip.MustParsePrefix("240.0.0.0/4"), ReservedAddress},

	{netip.MustParsePrefix("::1/128"), LoopbackAddress},
	{netip.MustParsePrefix("fe80::/10"), LinkLocalAddress},
	{netip.MustParsePrefix("fc00::/7"), PrivateAddress},
	// Teredo and 6to4 carry an IPv4 address inside.
	{netip.MustParsePrefix("2001::/23"), ReservedAddress},
	{netip.MustParsePrefix("2002::/16"), ReservedAddress},
}

var globalIPv6 = netip.MustParsePrefix("2000::/3")

// judgeAddress names the reason for which an address is denied, if it is.
func judgeAddress(address netip.Addr, own []netip.Addr, alsoDenied []netip.Prefix) (reason Reason, denied bool) {
	// No prefix contains an address with a zone.
	zoned, address := address.Zone() != "", address.WithZone("").Unmap()
	for _, denied := range deniedRanges {
		if denied.Contains(address) {
			return denied.reason, true
		}
	}
	switch {
	case zoned || !address.Is4() && !globalIPv6.Contains(address):
		return ReservedAddress, true
	case slices.Contains(own, address):
		return OwnAddress, true
	case slices.ContainsFunc(alsoDenied, func(prefix netip.Prefix) bool {
		// A range of IPv4 may have been written in its mapped form.
		return prefix.Contains(address) || prefix.Addr().Is4In6() && prefix.Contains(netip.AddrFrom16(address.As16()))
	}):
		return DeniedAddress, true
	}
	return "", false
}

// ownAddresses is asked for each decision, because addresses come and go.
func ownAddresses() ([]netip.Addr, error) {
	assigned, err := net.InterfaceAddrs()
	var own []netip.Addr
	for _, address := range assigned {
		if network, ok := address.(*net.IPNet); ok {
			parsed, _ := netip.AddrFromSlice(network.IP)
			own = append(own, parsed.Unmap())
		}
	}
	return own, err
}
