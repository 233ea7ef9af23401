//go:build linux

package store_test

import (
	"errors"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

func TestWatchers(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		ctx, db := t.Context(), open(t)
		box := store.Sandbox{ID: "s", Tenant: "t", State: store.Running}
		must(t, db.AddSandbox(ctx, box))
		first := store.Watcher{SandboxID: "s", ID: "a", Path: "/tmp/表", Recursive: true, Snapshot: "old"}
		wantAdded := func(id string, want bool) {
			t.Helper()
			watcher := first
			watcher.ID = id
			if added, err := db.AddWatcher(ctx, watcher, 2); err != nil || added != want {
				t.Fatalf("adding %s gave %t (%v)", id, added, err)
			}
		}
		wantAdded("a", true)
		wantAdded("b", true)
		wantAdded("c", false)
		must(t, db.DeleteWatcher(ctx, "s", "b"))
		wantAdded("c", true)

		for _, want := range []bool{true, false} {
			if advanced, err := db.AdvanceWatcher(ctx, first, "new"); err != nil || advanced != want {
				t.Errorf("advancing from the first version gave %t (%v), want %t", advanced, err, want)
			}
		}
		first.Version, first.Snapshot = 1, "new"
		if got, err := db.Watcher(ctx, "s", "a"); err != nil || got != first {
			t.Errorf("got %+v (%v), want %+v", got, err, first)
		}

		box.State, box.EndedAt = store.Ended, store.Now()
		must(t, db.SaveSandbox(ctx, box))
		if _, err := db.Watcher(ctx, "s", "a"); !errors.Is(err, store.ErrNoRecord) {
			t.Errorf("after its sandbox's end: got %v", err)
		}
		wantAdded("d", false)
	})
}
