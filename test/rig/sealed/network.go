//go:build linux

package sealed

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
)

// vethName is the name of both ends, each in its own namespace.
const vethName = "sealed0"

// A Network is the world as a sealed test sees it. It is safe for concurrent use.
type Network struct {
	// DNS is the server that /etc/resolv.conf names.
	DNS *DNS

	far netns.NsHandle
}

func newNetwork(tb testing.TB) *Network {
	tb.Helper()
	network := &Network{}
	err := onBorrowedThread(func() (err error) {
		network.far, err = netns.New()
		return err
	})
	if err != nil {
		tb.Fatalf("sealed: create the far namespace: %v", err)
	}
	tb.Cleanup(func() { network.far.Close() })

	if err := network.connect(); err != nil {
		tb.Fatalf("sealed: %v", err)
	}
	// Its namespace may outlive the test.
	tb.Cleanup(func() { _ = netlink.LinkDel(&netlink.Veth{Name: vethName}) })
	network.DNS = startDNS(tb, network)
	return network
}

// Listen listens for TCP at address, an IP address and a port, until tb ends.
// Port 0 picks a free one. Loopback and [HostAddress] are on the host; the
// IPv4 addresses in 203.0.113.0/24, the private ranges and [LinkLocalAddress]
// are behind the veth. Any other address fails tb.
func (n *Network) Listen(tb testing.TB, address string) net.Listener {
	tb.Helper()
	listener, err := n.listen(address)
	if err != nil {
		tb.Fatalf("sealed: listen at %s: %v", address, err)
	}
	tb.Cleanup(func() { listener.Close() })
	return listener
}

func (n *Network) listen(address string) (net.Listener, error) {
	endpoint, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, err
	}
	ip := endpoint.Addr()
	if ip.IsLoopback() || ip.String() == HostAddress {
		return net.Listen("tcp", address)
	}
	if err := checkDecoyAddress(ip); err != nil {
		return nil, err
	}

	only := &net.IPNet{IP: ip.AsSlice(), Mask: net.CIDRMask(32, 32)}
	if err := netlink.RouteReplace(&netlink.Route{Dst: only, Gw: net.ParseIP(gatewayAddress)}); err != nil {
		return nil, fmt.Errorf("add a route: %w", err)
	}
	var listener net.Listener
	err = n.inFarNamespace(func() (err error) {
		if err := addAddress(only); err != nil {
			return err
		}
		listener, err = net.Listen("tcp", address)
		return err
	})
	return listener, err
}

// connect joins the two namespaces.
func (n *Network) connect() error {
	veth := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: vethName, PeerNamespace: netlink.NsFd(n.far)}
	veth.Name = vethName
	if err := netlink.LinkAdd(veth); err != nil {
		return fmt.Errorf("create the veth: %w", err)
	}
	if err := n.inFarNamespace(func() error { return bringUp(gatewayAddress) }); err != nil {
		return err
	}
	return bringUp(HostAddress)
}

// bringUp starts loopback and the veth in the calling thread's namespace.
func bringUp(address string) error {
	for _, name := range []string{"lo", vethName} {
		link, err := netlink.LinkByName(name)
		if err == nil {
			err = netlink.LinkSetUp(link)
		}
		if err != nil {
			return fmt.Errorf("bring up %s: %w", name, err)
		}
	}
	return addAddress(&net.IPNet{IP: net.ParseIP(address), Mask: net.CIDRMask(30, 32)})
}

func addAddress(address *net.IPNet) error {
	link, err := netlink.LinkByName(vethName)
	if err == nil {
		err = netlink.AddrReplace(link, &netlink.Addr{IPNet: address})
	}
	if err != nil {
		return fmt.Errorf("add %v to %s: %w", address, vethName, err)
	}
	return nil
}

// inFarNamespace calls f behind the veth. The sockets that f opens stay there,
// whichever thread uses them later.
func (n *Network) inFarNamespace(f func() error) error {
	return onBorrowedThread(func() error {
		if err := netns.Set(n.far); err != nil {
			return fmt.Errorf("enter the far namespace: %w", err)
		}
		return f()
	})
}

// onBorrowedThread calls f, which may change its thread's network namespace,
// and changes it back. Discarding the thread would be simpler, but would kill
// any process that it had once started with a parent-death signal.
func onBorrowedThread(f func() error) error {
	runtime.LockOSThread()
	home, err := netns.Get()
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer home.Close()

	err = f()
	if stranded := netns.Set(home); stranded != nil {
		// The thread stays locked, so that it ends with the failing test.
		return errors.Join(err, fmt.Errorf("return to the host's namespace: %w", stranded))
	}
	runtime.UnlockOSThread()
	return err
}
