// Package fleet is the nodes that one replica can call.
package fleet

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// Fleet never changes, though a node's client may.
type Fleet []*Node

// Node is an execution service.
type Node struct {
	ID    string
	Pools []string

	client atomic.Pointer[sandbox.Node]
	silent atomic.Bool
}

// Connect sets the node's client.
func (n *Node) Connect(client sandbox.Node) { n.client.Store(&client) }

// Client returns the node's ports.
func (n *Node) Client() (sandbox.Node, error) {
	if client := n.client.Load(); client != nil {
		return *client, nil
	}
	return nil, sandbox.ErrUnavailable.Errorf("the node is still starting; try again")
}

// SetSilent records whether the node's last routine check failed.
func (n *Node) SetSilent(silent bool) { n.silent.Store(silent) }

// Client returns the ports of a node.
func (f Fleet) Client(nodeID string) (sandbox.Node, error) {
	if i := slices.IndexFunc(f, func(n *Node) bool { return n.ID == nodeID }); i >= 0 {
		return f[i].Client()
	}
	return nil, sandbox.ErrUnavailable.Errorf("the node that holds this sandbox or its workspace is not among this replica's; its operator must list it under nodes")
}

// Candidates returns the ids of a pool's nodes, in the order in which to try them:
// at random, with the silent ones last.
func (f Fleet) Candidates(pool string) []string {
	var answering, silent []string
	for _, i := range rand.Perm(len(f)) {
		switch n := f[i]; {
		case !slices.Contains(n.Pools, pool):
		case n.silent.Load():
			silent = append(silent, n.ID)
		default:
			answering = append(answering, n.ID)
		}
	}
	return append(answering, silent...)
}

// Excludes reports whether a node is known, and is in another pool.
func (f Fleet) Excludes(pool, nodeID string) bool {
	return slices.ContainsFunc(f, func(n *Node) bool { return n.ID == nodeID && !slices.Contains(n.Pools, pool) })
}

// Images returns the image port of each node that has a client.
func (f Fleet) Images() []sandbox.Images {
	var ports []sandbox.Images
	for _, n := range f {
		if client, err := n.Client(); err == nil {
			ports = append(ports, client)
		}
	}
	return ports
}
