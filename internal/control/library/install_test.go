//go:build linux

package library

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

func TestCallersShareAnInstall(t *testing.T) {
	const callers = 8
	r, fresh := newReplica(t, stores.SQLite(t)), newNode(t)
	digest := r.add(acme, "tools", "one").Digest

	// The first caller gives up once the others wait for it.
	first, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	var others sync.WaitGroup
	fresh.onInstall = func(ctx context.Context) error {
		if fresh.installs.Load() > 1 {
			return nil
		}
		before := fresh.lookups.Load()
		for range callers {
			others.Go(func() {
				if image, err := r.Install(t.Context(), fresh, digest); err != nil || image.Digest != digest {
					t.Errorf("got %v, %v", image, err)
				}
			})
		}
		for fresh.lookups.Load() < before+callers {
			time.Sleep(time.Millisecond)
		}
		giveUp()
		return ctx.Err()
	}
	_, err := r.Install(first, fresh, digest)
	others.Wait()
	wantError(t, err, context.Canceled, "")

	before := fresh.lookups.Load()
	_, err = r.Install(t.Context(), fresh, digest)
	must(t, err)
	if calls, installs := fresh.lookups.Load()-before, fresh.installs.Load(); calls != 1 || installs != 2 {
		t.Errorf("got %d calls for an installed image and %d installs, want 1 and 2", calls, installs)
	}
}

func TestInstallKeepsTheNodesErrors(t *testing.T) {
	r := newReplica(t, stores.SQLite(t))
	for _, digest := range []sandbox.Digest{r.add(acme, "tools", "one").Digest, r.share("base", "base").Digest} {
		for _, want := range []error{sandbox.ErrNoAnswer, sandbox.ErrRejected.Errorf("no")} {
			fresh := newNode(t)
			fresh.onInstall = func(context.Context) error { return want }
			_, err := r.Install(t.Context(), fresh, digest)
			wantError(t, err, want, "")
		}
	}
}
