//go:build linux

// Package cluster runs Glovebox as it runs at scale: two replicas of control that
// share only PostgreSQL, and two nodes that are services of their own.
package cluster

import (
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/postgres"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// SmallSandboxes is the setting that keeps many sandboxes from troubling the machine.
const SmallSandboxes = "limits: {memory_bytes: 256MiB, temporary_bytes: 64MiB, workspace_bytes: 64MiB, inodes_max: 5000}\n"

// BriefPool is the setting of a node that soon has nothing left, once it is idle.
const BriefPool = "pool: {idle_timeout: 2s}\n"

// Cluster is a running service. Each node's reaper calls the replica of the same index.
type Cluster struct {
	*product.Installation
	Database *postgres.Server
	Replicas []*product.Server
	Nodes    []*product.Service
}

// Start starts a cluster, until the test ends. The settings are the replicas', and
// nodeSettings go in each node's section `node`.
func Start(tb testing.TB, settings, nodeSettings string) *Cluster {
	tb.Helper()
	c := &Cluster{Installation: product.Install(tb), Database: postgres.Start(tb)}
	url := c.Database.NewDatabase(tb)
	for range 2 {
		replica := c.NewReplica(tb)
		replica.Env = []string{"DATABASE_URL=" + url}
		c.Replicas = append(c.Replicas, replica)
	}
	for _, replica := range c.Replicas {
		c.Nodes = append(c.Nodes, c.StartService(tb, product.ServiceOptions{ControlURL: replica.URL, Settings: BriefPool, NodeSettings: nodeSettings}))
	}
	c.Configure(tb, settings)
	return c
}

// Configure restarts the replicas with other settings, and with the nodes' entries as they now are.
func (c *Cluster) Configure(tb testing.TB, settings string) {
	tb.Helper()
	for _, replica := range c.Replicas {
		replica.Settings = "database: {url: 'env:DATABASE_URL'}\n" + SmallSandboxes + product.NodesYAML(c.Nodes...) + settings
		replica.Start(tb)
	}
}
