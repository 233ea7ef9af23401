// Package reaper keeps a sandbox from outliving its lease. It shows control a
// node's sandboxes, and destroys those that control condemns.
//
// It acts only on an explicit verdict. While control is unreachable, a sandbox
// ends at its expiry.
package reaper

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/sandbox"
)

const (
	// callTimeout bounds the wait for a verdict, and for one destroy.
	callTimeout = 30 * time.Second
	// alertAfter is the number of failed destroys of one sandbox that raises an alert.
	alertAfter = 3
)

// Node is what a reaper needs of its node.
type Node interface {
	Sandboxes(ctx context.Context) ([]string, error)
	// Reap destroys a sandbox, and succeeds on one that is gone.
	Reap(ctx context.Context, sandboxID string) error
}

type reaper struct {
	node     Node
	judge    sandbox.Judge
	log      *slog.Logger
	attempts sync.WaitGroup

	mu sync.Mutex
	// condemned holds each sandbox until it is destroyed, as the node no longer
	// lists one that is half gone.
	condemned map[string]*sentence
}

type sentence struct {
	// deadline is that of the attempt in progress, or zero.
	deadline time.Time
	failures int
}

// Run makes a pass at once and then at each interval, until ctx ends.
func Run(ctx context.Context, node Node, judge sandbox.Judge, interval time.Duration, log *slog.Logger) {
	r := &reaper{node: node, judge: judge, log: log, condemned: map[string]*sentence{}}
	defer r.attempts.Wait()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		if err := r.ask(ctx); ctx.Err() != nil {
			return
		} else if err != nil {
			log.Warn("the reaper got no verdict from control", "error", err)
		}
		r.destroyCondemned(ctx)
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// ask sends even an empty list, from which control learns what the node has lost.
func (r *reaper) ask(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	ids, err := r.node.Sandboxes(ctx)
	if err != nil {
		return err
	}
	sent := make(map[string]bool, len(ids))
	for _, id := range ids {
		sent[id] = true
	}
	verdict, err := r.judge.Judge(ctx, ids)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range verdict {
		if sent[id] && r.condemned[id] == nil {
			r.condemned[id] = &sentence{}
		}
	}
	return nil
}

// destroyCondemned waits for no attempt, so that none holds up another.
func (r *reaper) destroyCondemned(ctx context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	for id, s := range r.condemned {
		if s.deadline.IsZero() {
			s.deadline = now.Add(callTimeout)
			r.attempts.Go(func() { r.attempt(ctx, id) })
		} else if now.After(s.deadline) {
			// It is stuck in the kernel, where a second attempt would only join it.
			r.countFailure(id, context.DeadlineExceeded)
		}
	}
}

func (r *reaper) attempt(ctx context.Context, id string) {
	bounded, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := r.node.Reap(bounded, id)
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		delete(r.condemned, id)
		r.log.Info("reaped a stale sandbox", "sandbox", id)
	} else if ctx.Err() == nil {
		r.condemned[id].deadline = time.Time{}
		r.countFailure(id, err)
	}
}

// countFailure is called with the lock held.
func (r *reaper) countFailure(id string, err error) {
	s := r.condemned[id]
	s.failures++
	log := r.log.With("sandbox", id, "failures", s.failures, "error", err)
	if s.failures < alertAfter {
		log.Warn("a stale sandbox could not be destroyed")
	} else {
		log.Error("a stale sandbox could not be destroyed", "alert", "ReapFailed")
	}
}
