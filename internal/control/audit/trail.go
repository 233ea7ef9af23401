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
// the trail could lose. If the database refuses, the operator's log gets the
// event instead: what it tells of has happened, and the caller needs the outcome.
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
	for {
		select {
		case first := <-t.waiting:
			batch := []entry{first}
			for len(batch) < maxBatch && len(t.waiting) > 0 {
				batch = append(batch, <-t.waiting)
			}
			t.commit(batch)
		case <-t.closing:
			if len(t.waiting) == 0 {
				return
			}
		}
	}
}

func (t *Trail) commit(batch []entry) {
	events := make([]store.Event, len(batch))
	for i, e := range batch {
		events[i] = e.event
	}
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	err := t.db.Update(ctx, eventsLock, func(q store.Queries) error { return q.AppendEvents(ctx, events...) })
	for _, e := range batch {
		if err != nil {
			t.log.Error("an audit event could not be stored", "error", err, "type", e.event.Type, "tenant", e.event.Tenant,
				"actor", e.event.Actor, "sandbox", e.event.SandboxID, "details", e.event.Details)
		}
		close(e.written)
	}
}
