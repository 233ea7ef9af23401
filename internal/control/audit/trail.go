// Package audit writes the events that go with no change of a record: commands,
// transfers, and what only a node saw. An event that does go with one is
// appended by its service, in that change's own transaction.
package audit

import (
	"context"
	"log/slog"
	"slices"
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
	// held is what the database has refused. Only the writer touches it.
	held []store.Event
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
	var retry <-chan time.Time
	for {
		if len(t.held) > 0 && retry == nil {
			retry = time.After(retryInterval)
		}
		select {
		case first := <-t.waiting:
			batch := []entry{first}
			for len(batch) < maxBatch && len(t.waiting) > 0 {
				batch = append(batch, <-t.waiting)
			}
			if t.commit(batch) && len(t.held) > 0 {
				retry = time.After(0)
			}
		case <-retry:
			// A batch at a time, so that live callers get their turns.
			if retry = nil; t.catchUp() {
				retry = time.After(0)
			}
		case <-t.closing:
			if len(t.waiting) == 0 && !t.catchUp() {
				return
			}
		}
	}
}

func (t *Trail) store(events []store.Event) error {
	ctx, cancel := context.WithTimeout(context.Background(), writeTimeout)
	defer cancel()
	return t.db.Update(ctx, eventsLock, func(q store.Queries) error { return q.AppendEvents(ctx, events...) })
}

// commit reports whether the database took a batch.
func (t *Trail) commit(batch []entry) bool {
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
	if err != nil {
		t.held = append(t.held, events[:min(len(events), maxHeld-len(t.held))]...)
	}
	return err == nil
}

// catchUp reports whether it stored some of the held events.
func (t *Trail) catchUp() bool {
	t.held = slices.DeleteFunc(t.held, func(event store.Event) bool { return time.Since(event.At) > heldFor })
	if len(t.held) == 0 {
		return false
	}
	batch := t.held[:min(len(t.held), maxBatch)]
	if t.store(batch) != nil {
		// One that can never be stored must not hold up the rest, so it goes to the back.
		if batch = batch[:1]; t.store(nil) != nil {
			return false
		} else if t.store(batch) != nil {
			t.held = append(t.held[1:], t.held[0])
			return false
		}
	}
	t.held = slices.Delete(t.held, 0, len(batch))
	return true
}
