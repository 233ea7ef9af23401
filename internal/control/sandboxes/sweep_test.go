//go:build linux

package sandboxes

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/store"
)

func TestEnding(t *testing.T) {
	suite(t, map[string]func(*fixture){
		"the query and the rule agree on what is due": func(f *fixture) {
			random, now := rand.New(rand.NewPCG(1, 2)), store.Now()
			around := func() time.Time { return now.Add(time.Duration(random.IntN(5)-1) * time.Microsecond) }
			var want []string
			f.must(f.db.Update(f.ctx, "test", func(q store.Queries) (err error) {
				for i := range 200 {
					r := Record{
						ID: fmt.Sprint(i), RunID: fmt.Sprint(i), Leased: i%2 == 0, LeaseEpoch: 1, State: store.Running, IdleTimeout: abandonedAfter,
						MaximumLifetime: time.Hour, CreatedAt: around().Add(-time.Hour), ActiveAt: around().Add(-abandonedAfter), Deadline: around(),
					}
					if i%3 == 0 {
						r.State, r.Deadline = store.Starting, time.Time{}
					}
					if err = errors.Join(err, q.AddSandbox(f.ctx, r)); i%7 != 0 {
						err = errors.Join(err, q.SaveRun(f.ctx, store.Run{ID: r.RunID, Epoch: 1 + random.Int64N(5)/4, ExpiresAt: around()}))
					}
				}
				return err
			}))
			for i := range 200 {
				if record := f.record(fmt.Sprint(i)); due(record, now) != "" {
					want = append(want, record.ID)
				}
			}
			records, err := f.db.DueSandboxes(f.ctx, "", now, now.Add(-abandonedAfter))
			f.must(err)
			if len(records) != len(want) || len(want) > 190 || slices.ContainsFunc(records, func(r Record) bool { return !slices.Contains(want, r.ID) }) {
				f.Errorf("the query finds %d, and the rule %d", len(records), len(want))
			}
		},

		"the node has the last word on idleness": func(f *fixture) {
			box := f.new(Request{})
			f.rewrite(box.ID, func(r *Record) { r.ActiveAt = r.ActiveAt.Add(-time.Hour) })
			f.reap()
			if record := f.record(box.ID); record.State != store.Running || due(record, store.Now()) != "" {
				f.Errorf("%+v", record)
			}
		},

		"use is saved": func(f *fixture) {
			box := f.new(Request{})
			f.run(Address{SandboxID: box.ID}, "true")
			f.must(f.SaveActivity(f.ctx))
			used := f.record(box.ID).ActiveAt
			if f.must(f.SaveActivity(f.ctx)); !used.After(box.ActiveAt) || f.record(box.ID).ActiveAt != used {
				f.Errorf("active at %s, %s and %s", box.ActiveAt, used, f.record(box.ID).ActiveAt)
			}
		},

		"a silent node's sandboxes end after a grace": func(f *fixture) {
			box := f.new(Request{})
			f.nodes[box.NodeID].deaf = true
			idle := box.ActiveAt.Add(box.IdleTimeout)
			f.must(f.Sweep(f.ctx, idle))
			f.ended(box.ID, "")
			f.must(f.Sweep(f.ctx, idle.Add(silenceGrace)))
			f.ended(box.ID, EndIdle)
		},

		"a call doesn't wait for the sweep": func(f *fixture) {
			box := f.new(Request{})
			f.rewrite(box.ID, func(r *Record) { r.Deadline = store.Now() })
			_, err := f.reach(f.ctx, ann, Address{SandboxID: box.ID})
			f.fails(err, codeGone)
			f.ended(box.ID, EndExpired)
			f.holds(0, 0)
		},

		"a deletion holds although the node missed it": func(f *fixture) {
			box := f.new(chat)
			f.nodes[box.NodeID].deaf = true
			f.must(f.Destroy(f.ctx, ann, Address{SandboxID: box.ID}))
			f.holds(1, 1)
			f.nodes[box.NodeID].deaf = false
			f.reap()
			f.holds(0, 0)
			if left, err := f.db.DiscardedVolumes(f.ctx, box.NodeID); len(left) > 0 || err != nil {
				f.Error(left, err)
			}
		},

		"deleting an earlier sandbox spares the workspace": func(f *fixture) {
			first := f.new(chat)
			f.must(f.nodes[first.NodeID].Reap(f.ctx, first.ID))
			f.new(chat)
			f.must(f.Destroy(f.ctx, ann, Address{SandboxID: first.ID}))
			f.holds(1, 1)
		},

		"a workspace goes after thirty idle days": func(f *fixture) {
			box := f.new(chat)
			f.must(f.Shutdown(f.ctx, box.NodeID))
			f.reap()
			f.must(f.Sweep(f.ctx, time.Now().Add(workspaceRetention-time.Hour)))
			f.holds(0, 1)
			_, err := f.db.PurgeSandboxes(f.ctx, time.Now().Add(time.Hour))
			f.must(errors.Join(err, f.Sweep(f.ctx, time.Now().Add(workspaceRetention+time.Hour))))
			f.holds(0, 0)
			if reset := f.run(Address{ConversationID: "chat"}, "true").Reset; reset != ResetWorkspace {
				f.Errorf("reset is %q", reset)
			}
			f.holds(1, 1)
		},

		"the judge condemns what isn't this node's, and only confirmed losses count": func(f *fixture) {
			kept, lost := f.new(Request{}), f.new(Request{})
			f.must(f.nodes[lost.NodeID].Reap(f.ctx, lost.ID))
			other := map[string]string{"a": "b", "b": "a"}[kept.NodeID]
			if condemned, err := f.Judge(other).Judge(f.ctx, []string{kept.ID, "unknown"}); len(condemned) != 2 {
				f.Error(condemned, err)
			}
			for id := range f.nodes {
				_, err := f.Judge(id).Judge(f.ctx, nil)
				f.must(err)
			}
			f.ended(kept.ID, "")
			f.ended(lost.ID, EndLost)
		},

		"without its database the judge gives no verdict": func(f *fixture) {
			f.must(f.db.Close())
			if condemned, err := f.Judge("a").Judge(f.ctx, []string{"any"}); err == nil || len(condemned) > 0 {
				f.Error(condemned, err)
			}
		},

		"each ending is told once": func(f *fixture) {
			box := f.new(chat)
			for range 2 {
				f.must(f.Destroy(f.ctx, ann, Address{ConversationID: "chat"}))
			}
			if got := f.trail(box.ID); got != "sandbox.ended workspace.deleted" {
				f.Error(got)
			}
		},
	})
}
