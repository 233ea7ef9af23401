//go:build linux

// Package crashes runs a seeded workload against a real service, and kills its
// programs meanwhile. It then holds the service to all that it acknowledged.
// Start at [OnCluster] or [OnLoneServer], or at [Soak] for more kinds of work and of fault.
//
// A seed fixes what each worker asks for, and whom the killer picks and after what
// pause. How those interleave is up to the machine.
package crashes

import (
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/test/rig/cluster"
	"github.com/glovebox-sh/glovebox/test/rig/product"
)

// Service is a service whose programs may be killed.
type Service struct {
	install  *product.Installation
	replicas []*product.Server
	// nodes is empty if the node is control's child.
	nodes   []*product.Service
	victims []victim
}

type victim struct {
	// role is control, node, database or disk.
	role           string
	killAndRestart func()
}

// The reaper is what removes a sandbox whose record a dying replica has just ended.
const reaperSetting = "reaper_interval: 1s"

// OnCluster starts two replicas on PostgreSQL, and two nodes.
func OnCluster(tb testing.TB) *Service {
	tb.Helper()
	c := cluster.Start(tb, "", reaperSetting)
	s := &Service{install: c.Installation, replicas: c.Replicas, nodes: c.Nodes}
	for _, replica := range c.Replicas {
		s.victims = append(s.victims, controlOf(tb, replica))
	}
	for _, node := range c.Nodes {
		s.victims = append(s.victims, nodeOf(tb, node))
	}
	return s
}

// OnLoneServer starts `glovebox serve` on SQLite. It replaces its own node.
func OnLoneServer(tb testing.TB) *Service {
	tb.Helper()
	install := product.Install(tb)
	server := install.Serve(tb, cluster.SmallSandboxes+cluster.BriefPool+"node: {"+reaperSetting+"}")
	return &Service{install: install, replicas: []*product.Server{server}, victims: []victim{controlOf(tb, server), childOf(install)}}
}

func controlOf(tb testing.TB, server *product.Server) victim {
	return victim{"control", func() { server.Kill(); server.Start(tb) }}
}

func nodeOf(tb testing.TB, node *product.Service) victim {
	return victim{"node", func() { node.Kill(); node.Restart(tb) }}
}

func childOf(install *product.Installation) victim {
	return victim{"node", func() {
		for _, pid := range install.Processes("glovebox-node") {
			_ = syscall.Kill(pid, syscall.SIGKILL) // One may have gone with another.
		}
	}}
}
