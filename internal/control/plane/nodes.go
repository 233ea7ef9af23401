package plane

import (
	"crypto/rand"
	"fmt"
	"net/http"

	"github.com/glovebox-sh/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/control/fleet"
	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/tlsfiles"
	"github.com/glovebox-sh/glovebox/internal/wire/nodewire"
)

// listNodes makes the fleet. It calls no node, so one that is down doesn't stop a replica from starting.
func (p *Plane) listNodes() error {
	settings := p.config.Settings
	if len(settings.Nodes) == 0 {
		id, err := p.config.Data.NodeID()
		p.nodes = fleet.Fleet{{ID: id, Pools: []string{config.DefaultPool}}}
		p.child = &child{plane: p, node: p.nodes[0]}
		return err
	}
	for i, remote := range settings.Nodes {
		client, credential, hangUp, err := dialNode(settings, i)
		if err != nil {
			return err
		}
		p.undo = append(p.undo, func() error { hangUp(); return nil })
		node := &fleet.Node{ID: remote.ID, Pools: remote.AllPools()}
		node.Connect(client)
		p.nodes, p.credentials[node.ID] = append(p.nodes, node), credential
	}
	return nil
}

func dialNode(settings *config.Settings, i int) (_ sandbox.Node, credential nodewire.Credential, hangUp func(), err error) {
	remote := settings.Nodes[i]
	if credential, err = nodewire.ReadCredential(remote.CredentialFile); err != nil {
		return nil, credential, nil, settings.Blame(fmt.Sprintf("nodes[%d].credential_file", i), err)
	}
	trust, err := tlsfiles.Client(remote.CAFile)
	if err != nil {
		return nil, credential, nil, settings.Blame(fmt.Sprintf("nodes[%d].ca_file", i), err)
	}
	client, hangUp := nodewire.DialTLS(remote.URL, trust, credential)
	return client, credential, hangUp, nil
}

// tokenKeys returns the key of the tokens of each node's sandboxes. Whoever has a
// node's credential can do all that those allow, so deriving it from that gives nothing away.
func (p *Plane) tokenKeys() map[string]secret.Value {
	keys := map[string]secret.Value{}
	for id, credential := range p.credentials {
		keys[id] = secret.NewValue(credential.Derive("sandbox tokens"))
	}
	if p.child != nil {
		// Its sandboxes end with this process.
		keys[p.child.node.ID] = secret.NewValue(rand.Text())
	}
	return keys
}

// JudgeHandler serves [nodewire.JudgePath], where the nodes' reapers call.
func (p *Plane) JudgeHandler() http.Handler {
	return nodewire.NewJudgeHandler(func(nodeID string) (sandbox.Judge, nodewire.Credential, bool) {
		credential, known := p.credentials[nodeID]
		return p.Sandboxes.Judge(nodeID), credential, known
	})
}
