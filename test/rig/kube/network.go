//go:build linux

package kube

import (
	"fmt"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/glovebox-sh/glovebox/test/rig/box"
)

// ControlAddress is the control box's address, which nodes and pods reach.
const ControlAddress = "10.77.0.1"

const (
	serviceRange      = "10.79.0.0/24"
	apiServiceAddress = "10.79.0.1"
	apiServiceName    = "kubernetes.default.svc.cluster.local"
)

// link makes a veth pair, whose ends are a node's eth0 and its namesake in the control box.
func (c *Cluster) link(tb testing.TB, node *box.Box) {
	tb.Helper()
	must(tb, c.Control.InNetwork(func() error {
		return netlink.LinkAdd(&netlink.Veth{Name: node.Name(), TxQLen: -1, PeerName: "eth0", PeerNamespace: netlink.NsPid(node.PID())})
	}))
}

func (c *Cluster) startNetworking(tb testing.TB) {
	tb.Helper()
	c.daemon(tb, c.Control, "coredns", "-conf", c.write(tb, "Corefile", render(tb, "Corefile", map[string]any{"Address": ControlAddress, "Kubeconfig": c.Kubeconfig})))
	proxy := c.write(tb, "kube-proxy.yaml", render(tb, "kube-proxy.yaml", map[string]any{"Kubeconfig": c.Kubeconfig}))
	for _, node := range c.Nodes {
		c.daemon(tb, node, "kube-proxy", "--config="+proxy)
		netpol := node.Command("netpol", c.Kubeconfig, node.Name(), serviceRange)
		netpol.Env = c.programs.environment(c.path("bin/netpol-bin"))
		c.background(tb, node, "netpol", netpol)
	}
	// Through a node's proxy, the control box would need that node's address, which
	// policies let in. Its own proxy has to give some node's name.
	c.daemon(tb, c.Control, "kube-proxy", "--config="+proxy, "--hostname-override="+c.Nodes[0].Name())
}

func (c *Cluster) awaitNetworking(tb testing.TB) {
	tb.Helper()
	for _, node := range c.Nodes {
		c.awaitRule(tb, node, "bin", apiServiceAddress+"/32")
		c.awaitRule(tb, node, "bin/netpol-bin", "-A KUBE-NWPLCY-DEFAULT")
	}
	c.awaitRule(tb, c.Control, "bin", apiServiceAddress+"/32")
	c.await(tb, "a Service to answer by name", func() error {
		conn, err := c.DialContext(tb.Context(), "tcp", apiServiceName+":443")
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// awaitRule waits until the iptables in that directory has a rule with part in it.
func (c *Cluster) awaitRule(tb testing.TB, in *box.Box, directory, part string) {
	tb.Helper()
	c.await(tb, "the firewall of "+in.Name(), func() error {
		rules, err := output(c.systemCommand(in, c.path(directory, "iptables-save")))
		if err == nil && !strings.Contains(rules, part) {
			return fmt.Errorf("no %q in:\n%s", part, rules)
		}
		return err
	})
}
