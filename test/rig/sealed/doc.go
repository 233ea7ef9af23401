// Package sealed runs a test on a network with no way out, where every address
// that answers belongs to the test.
//
// Start at [Run]. The test, and each process that it starts, is the host on
// the left. What it would take for the Internet or a private network is a
// second namespace, so those addresses are not the host's own:
//
//	host                           elsewhere
//	127.0.0.1                      192.0.2.2        DNS server
//	192.0.2.1  ─────── veth ─────  203.0.113.0/24   "public" hosts
//	                               10/8, ...        private decoys
//	                               169.254.7.7      stands in for cloud metadata
//
// The host has no default route. It gains a route to an address only when the
// test listens there; any other is unreachable at once. The package needs
// Linux and root.
package sealed
