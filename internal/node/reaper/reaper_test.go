package reaper

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// world is a node, its judge and its log. Like a real node, it stops listing a
// sandbox at the first attempt to destroy it.
type world struct {
	judge func(context.Context) ([]string, error)
	reap  func(ctx context.Context, id string) error

	mu       sync.Mutex
	live     []string
	asked    [][]string
	attempts map[string]int
	alerts   int
}

func (w *world) Sandboxes(context.Context) ([]string, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.live), nil
}

func (w *world) Judge(ctx context.Context, ids []string) ([]string, error) {
	w.mu.Lock()
	w.asked = append(w.asked, ids)
	w.mu.Unlock()
	return w.judge(ctx)
}

func (w *world) Reap(ctx context.Context, id string) error {
	w.mu.Lock()
	w.attempts[id]++
	w.live = slices.DeleteFunc(w.live, func(other string) bool { return other == id })
	w.mu.Unlock()
	if w.reap == nil {
		return nil
	}
	return w.reap(ctx, id)
}

func (w *world) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if strings.Contains(string(line), "level=ERROR") && strings.Contains(string(line), "alert=") {
		w.alerts++
	}
	return len(line), nil
}

// start runs a reaper, with a pass each minute, until the test ends.
func (w *world) start(t *testing.T) {
	w.attempts = map[string]int{}
	var running sync.WaitGroup
	running.Go(func() { Run(t.Context(), w, w, time.Minute, slog.New(slog.NewTextHandler(w, nil))) })
	t.Cleanup(running.Wait)
}

func (w *world) wantAfter(t *testing.T, wait time.Duration, passes int, attempts map[string]int, alerts int) {
	t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.asked) != passes || !maps.Equal(w.attempts, attempts) || w.alerts != alerts {
		t.Errorf("got %d passes, the attempts %v and %d alerts; want %d, %v and %d", len(w.asked), w.attempts, w.alerts, passes, attempts, alerts)
	}
}

func condemning(ids ...string) func(context.Context) ([]string, error) {
	return func(context.Context) ([]string, error) { return ids, nil }
}

func TestOnlyWhatWasSentAndCondemnedIsReaped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{live: []string{"current", "stale"}, judge: condemning("stale", "stale", "never sent")}
		w.start(t)
		w.wantAfter(t, 0, 1, map[string]int{"stale": 1}, 0)
		w.wantAfter(t, time.Minute, 2, map[string]int{"stale": 1}, 0)
		if !slices.Equal(w.asked[0], []string{"current", "stale"}) || !slices.Equal(w.asked[1], []string{"current"}) {
			t.Errorf("control was sent %q", w.asked)
		}
	})
}

func TestAnEmptyNodeStillAsks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{judge: condemning()}
		w.start(t)
		w.wantAfter(t, 2*time.Minute, 3, nil, 0)
	})
}

func TestAnErrorIsNoVerdict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{live: []string{"a"}, judge: func(ctx context.Context) ([]string, error) {
			<-ctx.Done()
			return []string{"a"}, ctx.Err()
		}}
		w.start(t)
		w.wantAfter(t, 2*time.Minute, 3, nil, 0)
	})
}

func TestAFailedDestroyIsRetriedAndAlerts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mended := time.Now().Add(3 * time.Minute)
		w := &world{live: []string{"a"}, judge: condemning("a"), reap: func(context.Context, string) error {
			if time.Now().Before(mended) {
				return errors.New("busy")
			}
			return nil
		}}
		w.start(t)
		w.wantAfter(t, time.Minute, 2, map[string]int{"a": 2}, 0)
		w.wantAfter(t, time.Minute, 3, map[string]int{"a": 3}, 1)
		w.wantAfter(t, 3*time.Minute, 6, map[string]int{"a": 4}, 1)
	})
}

func TestASlowDestroyHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{live: []string{"slow", "stuck", "quick"}, judge: condemning("slow", "stuck", "quick"), reap: func(ctx context.Context, id string) error {
			switch id {
			case "slow":
				<-ctx.Done()
			case "stuck":
				<-t.Context().Done()
			}
			return ctx.Err()
		}}
		w.start(t)
		w.wantAfter(t, 0, 1, map[string]int{"slow": 1, "stuck": 1, "quick": 1}, 0)
		w.wantAfter(t, 3*time.Minute, 4, map[string]int{"slow": 4, "stuck": 1, "quick": 1}, 2)
	})
}
