//go:build linux

package sealed

import (
	"net/netip"
	"strings"
	"testing"
)

func TestDecoyAddresses(t *testing.T) {
	for address, refusal := range map[string]string{
		"203.0.113.10":           "",
		"10.1.2.3":               "",
		"192.168.0.1":            "",
		LinkLocalAddress:         "",
		"169.254.169.254":        "metadata",
		"::ffff:169.254.169.254": "metadata",
		"168.63.129.16":          "metadata",
		"100.100.100.200":        "metadata",
		"fd00:ec2::254%eth0":     "metadata",
		"169.254.7.8":            "outside",
		"198.51.100.1":           "outside",
		"0.0.0.0":                "outside",
		gatewayAddress:           "outside",
	} {
		err := checkDecoyAddress(netip.MustParseAddr(address))
		if (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
			t.Errorf("%s: error = %v, want %q", address, err, refusal)
		}
	}
}
