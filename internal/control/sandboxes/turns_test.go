//go:build linux

package sandboxes

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

// whileFull has calls fail for want of a turn, and succeed once there is one.
func (f *fixture) whileFull(work queuedWork, id string, meanwhile func(), calls ...func(context.Context) error) {
	f.Helper()
	var leave func()
	for range work.atOnce {
		var err error
		leave, err = f.turns.take(f.ctx, work, id)
		f.must(err)
	}
	meanwhile()
	for _, call := range calls {
		ctx, cancel := context.WithTimeout(f.ctx, 200*time.Millisecond)
		err := call(ctx)
		cancel()
		f.fails(err, context.DeadlineExceeded)
	}
	leave()
	for _, call := range calls {
		f.must(call(f.ctx))
	}
}

func TestCostlyFileCallsTakeTurns(t *testing.T) {
	suite(t, map[string]func(*fixture){
		"long listings": func(f *fixture) {
			box := f.new(Request{})
			reached, err := f.reach(f.ctx, ann, Address{SandboxID: box.ID})
			f.must(err)
			for i := range shortListing + 1 {
				f.must(reached.node.Workspace(reached.handle).Mkdir(f.ctx, "many/"+strconv.Itoa(i)))
			}
			filesystem := f.Filesystem(ann, box.ID)
			whole := func(count int, err error) error {
				if err == nil && count != shortListing+1 {
					f.Errorf("listed %d entries", count)
				}
				return err
			}
			f.whileFull(longListings, ann.Tenant, func() {
				_, err := filesystem.List(f.ctx, "/workspace", 1)
				f.must(err)
			}, func(ctx context.Context) error {
				entries, err := filesystem.List(ctx, "/workspace/many", 1)
				return whole(len(entries), err)
			}, func(ctx context.Context) error {
				found, err := filesystem.files.List(ctx, "many", sandbox.ListOptions{})
				return whole(len(found.Entries), err)
			})
		},
		"watchers": func(f *fixture) {
			box := f.new(Request{})
			filesystem, watched := f.Filesystem(ann, box.ID), Watched{Path: "/workspace"}
			id, err := filesystem.AddWatcher(f.ctx, watched)
			f.must(err)
			f.whileFull(watcherCalls, box.ID, func() {},
				func(ctx context.Context) error { _, err := filesystem.AddWatcher(ctx, watched); return err },
				func(ctx context.Context) error { _, err := filesystem.PollWatcher(ctx, id); return err },
				func(ctx context.Context) error { return filesystem.RemoveWatcher(ctx, id) })
		},
	})
}
