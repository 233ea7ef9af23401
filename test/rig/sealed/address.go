//go:build linux

package sealed

import (
	"fmt"
	"net/netip"
	"slices"
)

const (
	// HostAddress is the test's own end of the veth. It is in no private
	// range, so only a rule about the host's own addresses would deny it.
	HostAddress = "192.0.2.1"

	// DNSAddress is where the name server listens.
	DNSAddress = gatewayAddress

	// LinkLocalAddress stands in for a cloud's metadata service.
	LinkLocalAddress = "169.254.7.7"

	// gatewayAddress is the other end of the veth, and the DNS server.
	gatewayAddress = "192.0.2.2"
)

// metadataAddresses are real services on cloud machines. No test may learn to
// expect an answer from one, or be told by DNS to dial one.
var metadataAddresses = []netip.Addr{
	netip.MustParseAddr("169.254.169.254"),
	netip.MustParseAddr("168.63.129.16"),
	netip.MustParseAddr("100.100.100.200"),
	netip.MustParseAddr("fd00:ec2::254"),
}

// decoyRanges are the addresses that the far namespace may take.
var decoyRanges = []netip.Prefix{
	netip.MustParsePrefix("203.0.113.0/24"),
	netip.MustParsePrefix("10.0.0.0/8"),
	netip.MustParsePrefix("100.64.0.0/10"),
	netip.MustParsePrefix("172.16.0.0/12"),
	netip.MustParsePrefix("192.168.0.0/16"),
	netip.MustParsePrefix("198.18.0.0/15"),
	netip.MustParsePrefix(LinkLocalAddress + "/32"),
}

func refuseMetadata(address netip.Addr) error {
	if slices.Contains(metadataAddresses, address.Unmap().WithZone("")) {
		return fmt.Errorf("%v is a real metadata service; use %s", address, LinkLocalAddress)
	}
	return nil
}

func checkDecoyAddress(address netip.Addr) error {
	if err := refuseMetadata(address); err != nil {
		return err
	}
	if !slices.ContainsFunc(decoyRanges, func(p netip.Prefix) bool { return p.Contains(address) }) {
		return fmt.Errorf("%v is outside the ranges for decoys, %v", address, decoyRanges)
	}
	return nil
}
