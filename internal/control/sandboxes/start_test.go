//go:build linux

package sandboxes

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

var chat = Request{ConversationID: "chat", ConfigurationID: "assistant"}

func refusing(err error) func(func() error) error { return func(func() error) error { return err } }

func TestStarting(t *testing.T) {
	suite(t, map[string]func(*fixture){
		"it moves on after a definite refusal": func(f *fixture) {
			f.nodes["a"].provision = refusing(errFull)
			for range 8 {
				if box := f.new(chat); box.NodeID != "b" || box.State != store.Running {
					f.Fatalf("%+v", box.Record)
				}
				f.holds(1, 1)
				f.must(f.DeleteConversation(f.ctx, ann, "chat"))
			}
			f.holds(0, 0)
		},

		"a refusal that may pass outranks a final one": func(f *fixture) {
			f.nodes["a"].provision, f.nodes["b"].provision = refusing(errFull), refusing(sandbox.ErrRejected.Errorf("too large"))
			for range 8 {
				_, err := f.try(Request{})
				f.fails(err, errFull)
			}
			if live, _, err := f.db.CountSandboxes(f.ctx, ann.Tenant, ann.Owner); live != 0 {
				f.Error(live, err)
			}
		},

		"without an answer it tries no other node, and the reaper tidies up": func(f *fixture) {
			f.onEachNode(func(n *flakyNode) {
				n.deaf, n.provision = true, func(through func() error) error { return errors.Join(through(), sandbox.ErrNoAnswer) }
			})
			_, err := f.try(chat)
			f.fails(err, sandbox.ErrNoAnswer)
			f.holds(1, 1)
			f.onEachNode(func(n *flakyNode) { n.deaf = false })
			f.reap()
			f.holds(0, 0)
		},

		"a volume pins its node": func(f *fixture) {
			first := f.new(chat)
			f.must(f.nodes[first.NodeID].Reap(f.ctx, first.ID))
			f.nodes[first.NodeID].provision = refusing(errFull)
			_, err := f.try(chat)
			f.fails(err, errFull)
			f.holds(0, 1)
			f.nodes[first.NodeID].provision = nil
			if next := f.new(chat); next.NodeID != first.NodeID || next.VolumeID != first.VolumeID || next.Reset != ResetProcesses {
				f.Errorf("%+v", next.Record)
			}
		},

		"a sandbox that has ended gives up its volume without the reaper": func(f *fixture) {
			first := f.new(chat)
			f.nodes[first.NodeID].deaf = true
			_, err := f.endIf(f.ctx, first.Record, because(EndIdle))
			f.must(err)
			f.nodes[first.NodeID].deaf = false
			f.new(chat)
			f.holds(1, 1)
		},

		"deleted while it starts, it leaves nothing": func(f *fixture) {
			f.onEachNode(func(n *flakyNode) {
				n.provision = func(through func() error) error {
					return errors.Join(f.DeleteConversation(f.ctx, ann, "chat"), through())
				}
			})
			_, err := f.try(chat)
			f.fails(err, codeGone)
			f.holds(0, 0)
		},

		"racing first uses share one sandbox, also past a full node": func(f *fixture) {
			f.nodes["a"].provision = refusing(errFull)
			for range 4 {
				var racing errgroup.Group
				var created atomic.Int32
				for range 8 {
					racing.Go(func() error {
						_, mine, err := f.Create(f.ctx, ann, idempotency.Once(), chat)
						if mine {
							created.Add(1)
						}
						return err
					})
				}
				if f.must(racing.Wait()); created.Load() != 1 {
					f.Errorf("%d were created", created.Load())
				}
				f.holds(1, 1)
				f.must(f.DeleteConversation(f.ctx, ann, "chat"))
			}
		},

		"a repeat finishes what a dead replica began": func(f *fixture) {
			begun, err := f.findOrAdmit(f.ctx, ann, f.repeatable().ID(), Request{})
			f.must(err)
			box, created, err := f.Create(f.ctx, ann, f.repeatable(), Request{})
			if f.must(err); box.ID != begun.ID || box.State != store.Running || !created {
				f.Errorf("%+v", box.Record)
			}
			f.holds(1, 0)
		},

		"without a repeat, it is given up": func(f *fixture) {
			begun, err := f.findOrAdmit(f.ctx, ann, "begun", Request{})
			f.must(err)
			f.reap()
			f.ended(begun.ID, "")
			f.rewrite(begun.ID, func(r *Record) { r.ActiveAt = r.ActiveAt.Add(-abandonedAfter) })
			f.reap()
			f.ended(begun.ID, EndFailed)
		},

		"a key is good for another try after a failure": func(f *fixture) {
			f.onEachNode(func(n *flakyNode) { n.provision = refusing(errFull) })
			_, _, err := f.Create(f.ctx, ann, f.repeatable(), Request{})
			f.fails(err, errFull)
			f.onEachNode(func(n *flakyNode) { n.provision = nil })
			for range 2 {
				_, _, err = f.Create(f.ctx, ann, f.repeatable(), Request{})
				f.must(err)
			}
			f.holds(1, 0)
		},

		"a caller that leaves without a key leaves no sandbox": func(f *fixture) {
			ctx, leave := context.WithCancel(f.ctx)
			defer leave()
			f.onEachNode(func(n *flakyNode) { n.provision = func(through func() error) error { leave(); return through() } })
			_, _, err := f.Create(ctx, ann, idempotency.Once(), Request{})
			f.fails(err, context.Canceled)
			f.holds(0, 0)
		},

		"production is checked against the node itself": func(f *fixture) {
			f.config.Production = `auth_mode is "token"`
			_, err := f.try(Request{})
			f.fails(err, sandbox.ErrRejected)
			f.holds(0, 0)
		},

		"persistent workspaces have a quota, which counts those being made": func(f *fixture) {
			f.config.Quota.WorkspacesPerTenant = 2
			first := f.new(chat)
			f.must(f.Shutdown(f.ctx, first.NodeID))
			_, err := f.findOrAdmit(f.ctx, ann, "begun", Request{ConversationID: "second", ConfigurationID: "assistant"})
			f.must(err)
			_, err = f.try(Request{ConversationID: "third", ConfigurationID: "assistant"})
			f.fails(err, fault.QuotaExceeded)
			f.new(chat)
			f.new(Request{ConversationID: "third"})
		},

		"a refusal for quota begins no conversation": func(f *fixture) {
			f.config.Quota.SandboxesPerOwner = 1
			f.new(Request{})
			_, err := f.try(chat)
			f.fails(err, fault.QuotaExceeded)
			f.fails(f.DeleteConversation(f.ctx, ann, "chat"), fault.NotFound)
		},
	})
}
