//go:build linux

package idempotency

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/auth"
	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

func TestOperations(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		db, ctx, ann := open(t), t.Context(), auth.Principal{Tenant: "a", Owner: "ann"}
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		begin := func(caller auth.Principal, key, fingerprint string) *Operation {
			t.Helper()
			o, err := Begin(ctx, db, caller, key, fingerprint)
			must(err)
			return o
		}

		first, repeat := begin(ann, "k", "f"), begin(ann, "k", "f")
		if first.ID() != repeat.ID() || repeat.Reply() != nil {
			t.Errorf("the repeat is %+v, and the first %+v", repeat.record, first.record)
		}
		for _, other := range []auth.Principal{{Tenant: "a", Owner: "bob"}, {Tenant: "b", Owner: "ann"}} {
			if begin(other, "k", "f").ID() == first.ID() {
				t.Errorf("%+v shares a key", other)
			}
		}
		if _, err := Begin(ctx, db, ann, "k", "other"); !errors.Is(err, fault.KeyReused) {
			t.Errorf("another request: %v", err)
		}
		for _, key := range []string{strings.Repeat("k", 256), "\xff"} {
			if _, err := Begin(ctx, db, ann, key, "f"); !errors.Is(err, fault.Invalid) {
				t.Errorf("the key %.10q: %v", key, err)
			}
		}

		must(errors.Join(first.Abandon(ctx), repeat.Abandon(ctx), first.Aim(ctx, "one"), repeat.Aim(ctx, "two")))
		if first.Target() != "one" || repeat.Target() != "one" {
			t.Errorf("the targets are %q and %q", first.Target(), repeat.Target())
		}
		must(first.Complete(ctx, store.Reply{Status: 201, Body: "{}"}))
		if reply := begin(ann, "k", "f").Reply(); reply == nil || reply.Status != 201 {
			t.Errorf("the reply is %+v", reply)
		}

		must(begin(ann, "refused", "wrong").Abandon(ctx))
		acted := begin(ann, "refused", "corrected")
		must(errors.Join(acted.Aim(ctx, "box"), acted.Abandon(ctx)))
		if begin(ann, "refused", "corrected").ID() != acted.ID() {
			t.Error("a key was freed after its request had acted")
		}

		for before, forgotten := range map[time.Duration]bool{-time.Hour: false, time.Hour: true} {
			id := begin(ann, "old", "f").ID()
			_, err := db.PurgeOperations(ctx, time.Now().Add(before))
			if must(err); (begin(ann, "old", "f").ID() != id) != forgotten {
				t.Errorf("purging up to %s from now: forgotten should be %t", before, forgotten)
			}
		}
	})
}
