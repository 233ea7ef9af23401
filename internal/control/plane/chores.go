package plane

import (
	"cmp"
	"context"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/control/tools"
)

// Every replica does every chore. They are safe to do at once, so there is no
// leader to elect or to lose.
const (
	tendInterval  = 500 * time.Millisecond
	saveInterval  = 2 * time.Second
	sweepInterval = time.Minute
	choreTimeout  = 30 * time.Second
)

func (p *Plane) startChores() {
	var ctx context.Context
	ctx, p.stopChores = context.WithCancel(context.Background())
	p.undo = append(p.undo, func() error {
		p.stopChores()
		p.chores.Wait()
		return nil
	})
	for _, node := range p.nodes {
		p.repeat(ctx, "tending the node "+node.ID, tendInterval, func(ctx context.Context) error {
			err := p.Sandboxes.Tend(ctx, node.ID)
			node.SetSilent(err != nil)
			return err
		})
		p.repeat(ctx, "erasing the volumes of the node "+node.ID, tendInterval, func(ctx context.Context) error { return p.Sandboxes.Erase(ctx, node.ID) })
	}
	p.repeat(ctx, "saving activity", saveInterval, p.Sandboxes.SaveActivity)
	p.repeat(ctx, "sweeping sandboxes", sweepInterval, func(ctx context.Context) error { return p.Sandboxes.Sweep(ctx, time.Now()) })
	p.repeat(ctx, "sweeping images", sweepInterval, p.Images.Sweep)
	p.repeat(ctx, "sweeping artifacts", saveInterval, p.Artifacts.Sweep)
	p.repeat(ctx, "tending approvals", tendInterval, p.Approvals.Tend)
	p.repeat(ctx, "purging old records", sweepInterval, p.purge)
	if p.child != nil {
		p.chores.Go(func() { p.child.supervise(ctx) })
	}
}

// repeat does a chore now and at intervals. It logs only when the outcome changes.
func (p *Plane) repeat(ctx context.Context, name string, interval time.Duration, chore func(context.Context) error) {
	p.chores.Go(func() {
		var lastFailure string
		for ticks := time.Tick(interval); ; {
			pass, cancel := context.WithTimeout(ctx, choreTimeout)
			err := chore(pass)
			cancel()
			switch {
			case ctx.Err() != nil:
			case err == nil && lastFailure != "":
				lastFailure = ""
				p.config.Log.Info("a chore works again", "chore", name)
			case err != nil && err.Error() != lastFailure:
				lastFailure = err.Error()
				p.config.Log.Error("a chore failed, and will be tried again", "chore", name, "error", err)
			}
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
		}
	})
}

// conversationRetention is how long a conversation that has nothing left remembers
// its configuration, and that it has lost its files.
const conversationRetention = 365 * 24 * time.Hour

// purge deletes what is past its retention, a batch of each kind at a time.
func (p *Plane) purge(ctx context.Context) (failure error) {
	now, audit := time.Now(), p.config.Settings.Audit
	before := now.Add(-time.Duration(audit.Retention))
	for more := true; more && failure == nil; {
		more = false
		note := func(found bool, err error) { more, failure = more || found, cmp.Or(failure, err) }
		note(p.Store.PurgeEvents(ctx, before, audit.MaxEvents))
		note(p.Store.PurgeSandboxes(ctx, before))
		note(p.Store.PurgeRuns(ctx, before))
		note(p.Store.PurgeOperations(ctx, now.Add(-idempotency.Retention)))
		note(p.Store.PurgeBridges(ctx, now.Add(-tools.JournalRetention)))
		note(p.Store.PurgeJournals(ctx, now.Add(-tools.JournalRetention)))
		note(p.Store.PurgeConversations(ctx, now.Add(-conversationRetention)))
	}
	return failure
}
