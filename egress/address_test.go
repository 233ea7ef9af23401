package egress

import (
	"net/netip"
	"slices"
	"testing"
)

// wantJudged asks the guard for a name with this address. Its dialer records, and never connects.
func wantJudged(t *testing.T, address string, want Reason, alsoDenied ...netip.Prefix) {
	t.Run(address, func(t *testing.T) {
		w := &world{answer: answering(address)}
		options := w.options()
		options.DeniedAddresses = alsoDenied
		_, err := get(t.Context(), mustNew(t, testPolicy, options), "http://"+listedHost)
		if want == Listed {
			wantError(t, err, Failed, Unreachable)
			w.wantTraffic(t, []string{listedHost}, []string{netip.AddrPortFrom(netip.MustParseAddr(address).Unmap(), 80).String()})
			return
		}
		wantError(t, err, Refused, want)
		w.wantTraffic(t, []string{listedHost}, nil)
	})
}

func TestEdgesOfEveryRange(t *testing.T) {
	const ones = ":ffff:ffff:ffff:ffff:ffff:ffff"
	for want, texts := range map[Reason][]string{
		MetadataAddress:  {"169.254.169.254", "168.63.129.16"},
		LinkLocalAddress: {"169.254.0.0", "169.254.169.253", "169.254.169.255", "169.254.255.255", "fe80::", "febf:ffff" + ones, "fe80::1%eth0"},
		LoopbackAddress:  {"127.0.0.0", "127.255.255.255", "::1", "::1%lo"},
		PrivateAddress: {
			"10.0.0.0", "10.255.255.255", "100.64.0.0", "100.127.255.255", "172.16.0.0", "172.31.255.255",
			"192.168.0.0", "192.168.255.255", "fc00::", "fdff:ffff" + ones, "::ffff:10.0.0.1%eth0",
		},
		ReservedAddress: {
			"0.0.0.0", "0.255.255.255", "192.0.0.0", "192.0.0.255", "198.18.0.0", "198.19.255.255",
			"224.0.0.0", "239.255.255.255", "240.0.0.0", "255.255.255.255",
			"::", "::203.0.113.7", "64:ff9b::203.0.113.7", "1fff:ffff" + ones, "4000::", "fec0::", "ff02::1",
			"2001::", "2001:1ff" + ones, "2002::", "2002:ffff" + ones, "2001:db8::1%eth0",
		},
		Listed: {
			"1.0.0.0", "9.255.255.255", "11.0.0.0", "100.63.255.255", "100.128.0.0", "126.255.255.255", "128.0.0.0",
			"168.63.129.15", "168.63.129.17", "169.253.255.255", "169.255.0.0", "172.15.255.255", "172.32.0.0",
			"191.255.255.255", "192.0.1.0", "192.167.255.255", "192.169.0.0", "198.17.255.255", "198.20.0.0", "223.255.255.255",
			"2000::", "2000:ffff" + ones, "2001:200::", "2001:ffff" + ones, "2003::", "3fff:ffff" + ones,
		},
	} {
		for _, text := range texts {
			wantJudged(t, text, want)
			if netip.MustParseAddr(text).Is4() {
				wantJudged(t, "::ffff:"+text, want)
			}
		}
	}
}

func TestOperatorAddsToTheDeniedRanges(t *testing.T) {
	for _, text := range []string{"203.0.113.0/25", "203.0.113.9/25", "::ffff:203.0.113.0/121"} {
		denied := netip.MustParsePrefix(text)
		wantJudged(t, "203.0.113.127", DeniedAddress, denied)
		wantJudged(t, "::ffff:203.0.113.0", DeniedAddress, denied)
		wantJudged(t, "203.0.113.128", Listed, denied)
		wantJudged(t, "10.0.0.1", PrivateAddress, denied)
	}
	_, err := New(testPolicy, Options{DeniedAddresses: []netip.Prefix{{}}})
	mentions(t, err, "not valid")
}

func TestOwnAddressesAreDenied(t *testing.T) {
	own := addresses(publicAddress, "2001:db8::7")
	for text, want := range map[string]Reason{
		publicAddress: OwnAddress, "::ffff:" + publicAddress: OwnAddress, "2001:db8::7": OwnAddress, "203.0.113.8": "",
	} {
		got, _ := judgeAddress(netip.MustParseAddr(text), own, nil)
		equal(t, text, got, want)
	}
	own, err := ownAddresses()
	check(t, err)
	equal(t, "loopback is among this machine's", slices.Contains(own, netip.MustParseAddr("127.0.0.1")), true)
}

func TestInvalidAddressIsDenied(t *testing.T) {
	_, denied := judgeAddress(netip.Addr{}, nil, nil)
	equal(t, "denied", denied, true)
}
