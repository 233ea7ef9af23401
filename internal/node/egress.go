package node

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/glovebox-sh/glovebox/egress"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/internal/sandbox/spool"
)

// checkEgress refuses a spec that names a destination which the operator didn't.
func (n *Node) checkEgress(spec sandbox.Spec) error {
	if !spec.HasEgress() {
		return nil
	}
	if unlisted, found := sandbox.Uncovered(n.config.Egress, spec.Egress.Destinations); found {
		return sandbox.ErrRejected.Errorf("the operator has not listed %s with the ports %v; add it to egress.destinations", unlisted.Host, unlisted.Ports)
	}
	return nil
}

// newProxy returns an evaluator for this sandbox alone, so that its caps are its own too.
func (s *instance) newProxy(policy egress.Policy) (*egress.Evaluator, error) {
	options := s.node.config.EgressOptions
	options.Log = s.log.With("run", s.spec.RunID)
	options.OnDecision = func(ctx context.Context, d egress.Decision) {
		if d.Outcome == egress.Refused {
			s.node.metrics.egressRefusals.WithLabelValues(string(d.Reason)).Inc()
		}
		ctx.Value(grantKey{}).(*grant).note(d)
	}
	return egress.New(policy, options)
}

func (s *instance) newGrant(command sandbox.Command) (g *grant, err error) {
	g = &grant{proxy: s.proxy, audit: s.audit, commandID: command.ID}
	if len(command.Destinations) > 0 {
		g.proxy, err = s.newProxy(command.Egress())
	}
	return g, err
}

// grant is one command's use of its sandbox's proxy.
type grant struct {
	proxy     *egress.Evaluator
	audit     *spool.Share
	commandID string

	mu       sync.Mutex
	refusals []sandbox.EgressRefusal
}

type grantKey struct{}

func (g *grant) serve(ctx context.Context, conn io.ReadWriteCloser) {
	g.proxy.ServeProxy(context.WithValue(ctx, grantKey{}, g), conn)
}

func (g *grant) note(d egress.Decision) {
	decision := sandbox.EgressDecision{Host: d.Host, Port: d.Port, Outcome: d.Outcome, Reason: d.Reason}
	if d.Outcome != egress.Allowed {
		g.countRefusal(d)
	} else if d.Address.IsValid() {
		decision.Address = d.Address.String()
	}
	g.audit.Record(g.commandID, decision)
}

func (g *grant) refusalsSoFar() []sandbox.EgressRefusal {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Clone(g.refusals)
}

func (g *grant) countRefusal(d egress.Decision) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i, seen := range g.refusals {
		if seen.Host == d.Host && seen.Port == d.Port && seen.Reason == d.Reason {
			g.refusals[i].Count++
			return
		}
	}
	if len(g.refusals) < sandbox.MaxEgressRefusals {
		g.refusals = append(g.refusals, sandbox.EgressRefusal{Host: d.Host, Port: d.Port, Outcome: d.Outcome, Reason: d.Reason, Count: 1})
	}
}
