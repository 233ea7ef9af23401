// Package audit writes the events that go with no change of a record: commands,
// transfers, and what only a node saw. An event that does go with one is
// appended by its service, in that change's own transaction.
package audit

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/store"
)

const (
	// Events that the database has refused are held in memory, within these bounds.
	maxHeld       = 10_000
	heldFor       = time.Hour
	retryInterval = time.Second

	// eventsLock is taken for form's sake: appending has a lock of its own.
	eventsLock   = "events"
	maxBatch     = 256
	maxWaiting   = 4096
	writeTimeout = 10 * time.Second
)

// Trail writes events in batches. Whatever comes during one commit shares the next.
type Trail struct {
	db      *store.Store
	log     *slog.Logger
	waiting chan entry
	closing chan struct{}
	writer  sync.WaitGroup
}

type entry struct {
	event   store.Event
	written chan struct{}
}

// NewTrail returns a trail. Call [Trail.Close] to end it.
func NewTrail(db *store.Store, log *slog.Logger) *Trail {
	t := &Trail{db: db, log: log, waiting: make(chan entry, maxWaiting), closing: make(chan struct{})}
	t.writer.Go(t.write)
	return t
}

// Note queues an event, which is stored before any that is given later.
func (t *Trail) Note(event store.Event) { t.enqueue(event) }

// Record returns once an event is stored, so that nothing is acknowledged that
// the trail could lose. If the database refuses, it returns all the same, since what the
// event tells of has happened. The operator's log then gets it, and it is tried again.
func (t *Trail) Record(event store.Event) {
	select {
	case <-t.enqueue(event):
	case <-t.closing:
	}
}

func (t *Trail) enqueue(event store.Event) <-chan struct{} {
	e := entry{event: event, written: make(chan struct{})}
	select {
	case t.waiting <- e:
	case <-t.closing:
	}
	return e.written
}

// Close stores what is queued.
func (t *Trail) Close() {
	close(t.closing)
	t.writer.Wait()
}

func (t *Trail) write() {
	// refused holds batches that the database has yet to take, oldest first.
	var refused []heldBatch
	var retry <-chan time.Time
	for {
		if len(refused) > 0 && retry == nil {
			retry = time.After(retryInterval)
		}
		select {
		case first := <-t.waiting:
			batch := []entry{first}
			for len(batch) < maxBatch && len(t.waiting) > 0 {
				batch = append(batch, <-t.waiting)
			}
			refused = t.commit(batch, refused)
		case <-retry:
			refused, retry = t.catchUp(refused), nil
		case <-t.closing:
			if len(t.waiting) == 0 {
				t.catchUp(refused)
				return
			}
		}
	}
}

type heldBatch struct {
	events []store.Event
	since  time.Time
}

func (t *Trail) store(events []store.Event) error {
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	return t.db.Update(ctx, eventsLock, func(q store.Queries) error { return q.AppendEvents(ctx, events...) })
}

// commit returns what is then left to be stored.
func (t *Trail) commit(batch []entry, refused []heldBatch) []heldBatch {
	events := make([]store.Event, len(batch))
	for i, e := range batch {
		if events[i] = e.event; e.event.At.IsZero() {
			events[i].At = store.Now()
		}
	}
	err := t.store(events)
	for _, e := range batch {
		if err != nil {
			t.log.Error("an audit event could not be stored", "error", err, "type", e.event.Type, "tenant", e.event.Tenant,
				"actor", e.event.Actor, "sandbox", e.event.SandboxID, "details", e.event.Details)
		}
		close(e.written)
	}
	if err == nil {
		return t.catchUp(refused)
	}
	held := 0
	for _, earlier := range refused {
		held += len(earlier.events)
	}
	if held < maxHeld {
		refused = append(refused, heldBatch{events, time.Now()})
	}
	return refused
}

// catchUp stores batches until one is refused again. That one goes to the back, lest
// it be one that can never be stored.
func (t *Trail) catchUp(refused []heldBatch) []heldBatch {
	for ; len(refused) > 0; refused = refused[1:] {
		if first := refused[0]; time.Since(first.since) < heldFor && t.store(first.events) != nil {
			return append(refused[1:], first)
		}
	}
	return nil
}
