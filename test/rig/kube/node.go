//go:build linux

package kube

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/box"
)

// addNode starts a box, connects it, and starts its containerd.
func (c *Cluster) addNode(tb testing.TB) {
	tb.Helper()
	start := box.Start
	if c.Runtime == GVisor {
		start = box.StartInUserNamespace
	}
	number := strconv.Itoa(len(c.Nodes) + 1)
	name := "n" + number
	node := start(tb, name)
	c.Nodes = append(c.Nodes, node)
	c.link(tb, node)
	runScript(tb, node.Command, "node.sh", number, c.path(name, "disk"))
	runScript(tb, c.Control.Command, "attach.sh", number)

	c.write(tb, name+"/cni/pods.conflist", render(tb, "cni.json", map[string]any{"Number": number}))
	c.write(tb, name+"/runsc.toml", render(tb, "runsc.toml", nil))
	c.daemon(tb, node, "containerd", "--log-level=warn", "--config", c.write(tb, name+"/containerd.toml", render(tb, "containerd.toml", map[string]any{
		"Directory": c.path(name), "Debian": c.programs.debian, "Pause": c.Registry + "/" + pauseName,
	})))
}

func (c *Cluster) startKubelet(tb testing.TB, node *box.Box) {
	tb.Helper()
	name := node.Name()
	address := "10.77.0.1" + strings.TrimPrefix(name, "n")
	identity := c.issue(tb, "system:node:"+name, "system:nodes", address)
	config := render(tb, "kubelet.yaml", map[string]any{
		"Address": address, "Identity": identity, "CAFile": c.CAFile, "DNS": ControlAddress, "InUserNamespace": c.Runtime == GVisor,
	})
	c.await(tb, "containerd", func() error { return node.Command("test", "-S", "/run/containerd/containerd.sock").Run() })
	c.daemon(tb, node, "kubelet", "--node-ip="+address, "--config="+c.write(tb, name+"/kubelet.yaml", config),
		"--kubeconfig="+c.writeKubeconfig(tb, name+"/kubelet.conf", identity))
}

// awaitNodes waits until a pod would be admitted, and could go to either node.
func (c *Cluster) awaitNodes(tb testing.TB) {
	tb.Helper()
	const state = `{range .items[*]}{.metadata.name}{.status.conditions[?(@.type=="Ready")].status}{.spec.taints} {end}`
	c.await(tb, "the nodes", func() error {
		got, err := output(c.Command("kubectl", "get", "node/n1", "node/n2", "serviceaccount/default", "configmap/kube-root-ca.crt", "--output=jsonpath="+state))
		if err == nil && got != "n1True n2True default kube-root-ca.crt " {
			return fmt.Errorf("found %q", got)
		}
		return err
	})
}
