//go:build linux

package kube

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strings"
	"testing"
)

// Listen listens in the control box, at an IP address and a port, until the test ends.
func (c *Cluster) Listen(tb testing.TB, network, address string) (listener net.Listener) {
	tb.Helper()
	must(tb, c.Control.InNetwork(func() (err error) {
		listener, err = net.Listen(network, address)
		return err
	}))
	tb.Cleanup(func() { listener.Close() })
	return listener
}

// ListenTLS is like [Cluster.Listen], on a port of [ControlAddress], with a certificate from the cluster's authority.
func (c *Cluster) ListenTLS(tb testing.TB, address string) net.Listener {
	tb.Helper()
	return tls.NewListener(c.Listen(tb, "tcp", address), c.issue(tb, "server", "servers", ControlAddress).Server(tb))
}

// ListenPacket is like [Cluster.Listen], for UDP.
func (c *Cluster) ListenPacket(tb testing.TB, network, address string) (conn net.PacketConn) {
	tb.Helper()
	must(tb, c.Control.InNetwork(func() (err error) {
		conn, err = net.ListenPacket(network, address)
		return err
	}))
	tb.Cleanup(func() { conn.Close() })
	return conn
}

// DialContext connects from the control box. A name must be whole, such as
// web.default.svc.cluster.local.
func (c *Cluster) DialContext(ctx context.Context, network, address string) (conn net.Conn, err error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	// Given a name, the dialer would open sockets on other threads, outside the box.
	if net.ParseIP(host) == nil {
		resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return c.DialContext(ctx, network, ControlAddress+":53")
		}}
		if host != "localhost" {
			host = strings.TrimSuffix(host, ".") + "."
		}
		found, err := resolver.LookupIP(ctx, "ip4", host)
		if err != nil {
			return nil, err
		}
		host = found[0].String()
	}
	err = c.Control.InNetwork(func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(host, port))
		return err
	})
	return conn, err
}

func (c *Cluster) transport() *http.Transport {
	return &http.Transport{DialContext: c.DialContext, TLSClientConfig: c.authority.Client()}
}
