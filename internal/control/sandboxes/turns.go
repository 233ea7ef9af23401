package sandboxes

import (
	"context"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

// A queuedWork is a kind of call of which only so many run at once on a replica, for one sandbox or tenant.
type queuedWork struct {
	atOnce int
	name   string
}

var (
	// toolCalls keeps a burst of file calls from using up a sandbox's processes and memory.
	toolCalls = queuedWork{8, "file calls outside the workspace of this sandbox"}
	// These two take tens of megabytes each, for a request of a few bytes.
	longListings = queuedWork{4, "long listings of this tenant's"}
	watcherCalls = queuedWork{2, "calls on the watchers of this sandbox"}
)

const maxTurnWait = time.Minute

// turns queues this replica's costly calls. The zero value is ready.
type turns struct {
	mu     sync.Mutex
	queues map[turnKey]*turnQueue
}

type turnKey struct {
	work queuedWork
	id   string
}

type turnQueue struct {
	running chan struct{}
	callers int
}

// take waits for a turn among those of one sandbox or tenant.
func (t *turns) take(ctx context.Context, work queuedWork, id string) (leave func(), err error) {
	key := turnKey{work, id}
	queue := t.count(key, 1)
	select {
	case queue.running <- struct{}{}:
		return func() { <-queue.running; t.count(key, -1) }, nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(maxTurnWait):
		err = fault.QuotaExceeded.Errorf("%d %s have been under way for %s; finish or cancel one", work.atOnce, work.name, maxTurnWait)
	}
	t.count(key, -1)
	return nil, err
}

func (t *turns) count(key turnKey, callers int) *turnQueue {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queues == nil {
		t.queues = map[turnKey]*turnQueue{}
	}
	queue := t.queues[key]
	if queue == nil {
		queue = &turnQueue{running: make(chan struct{}, key.work.atOnce)}
		t.queues[key] = queue
	}
	if queue.callers += callers; queue.callers == 0 {
		delete(t.queues, key)
	}
	return queue
}
