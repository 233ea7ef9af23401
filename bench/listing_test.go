//go:build linux

package bench

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/glovebox-sh/glovebox/internal/control/idempotency"
	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/test/rig/measure"
	"github.com/glovebox-sh/glovebox/test/rig/postgres"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

const (
	fewRecords, manyRecords = 1000, 100_000
	pageSize                = 100
	// rareRecords is how many are of the rare kind, and how many are the small
	// tenant's. They are evenly spread, and stay live when the rest end.
	rareRecords = 250
	// maxPageRatio is far under the 100 that a scan would give.
	maxPageRatio = 2
)

// BenchmarkListing times a page from the store at 100,000 sandboxes and events,
// beside 1,000, in turns: first with all of them live, and then with most ended.
func BenchmarkListing(b *testing.B) {
	b.Run("sqlite", func(b *testing.B) {
		compareListings(b, func() (*store.Store, func()) { return stores.SQLite(b), func() {} })
	})
	b.Run("postgres", func(b *testing.B) {
		server := postgres.Start(b)
		compareListings(b, func() (*store.Store, func()) {
			url := server.NewDatabase(b)
			db, err := store.OpenPostgres(b.Context(), secret.NewValue(url), 2)
			must(b, err)
			b.Cleanup(func() { db.Close() })
			return db, func() {
				conn, err := pgx.Connect(b.Context(), url)
				must(b, err)
				defer conn.Close(b.Context())
				_, err = conn.Exec(b.Context(), "VACUUM ANALYZE")
				must(b, err)
			}
		})
	})
}

// compareListings takes what opens a database, and returns with it the upkeep
// that the database would have done by itself if it had filled slowly.
func compareListings(b *testing.B, open func() (db *store.Store, upkeep func())) {
	few, many := &ledger{size: fewRecords}, &ledger{size: manyRecords}
	for _, l := range []*ledger{few, many} {
		l.db, l.upkeep = open()
		l.fill(b)
	}
	compare := func(name string, list func(*testing.B, *ledger) int) {
		b.Run(name, func(b *testing.B) {
			times := map[*ledger][]float64{}
			for range warmUps + *samples {
				for _, l := range []*ledger{few, many} {
					began := time.Now()
					if count := list(b, l); count != pageSize {
						b.Fatalf("a page of %d records has %d", l.size, count)
					}
					times[l] = append(times[l], float64(time.Since(began))/float64(time.Millisecond))
				}
			}
			small, large := measure.Median(times[few][warmUps:]), measure.Median(times[many][warmUps:])
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(small, "ms-at-1000")
			b.ReportMetric(large, "ms-at-100000")
			b.ReportMetric(large/small, "ratio")
			if large/small > maxPageRatio {
				b.Errorf("a page takes %.2f ms beside %.2f ms; the target is at most %d times as long", large, small, maxPageRatio)
			}
		})
	}
	compareSandboxes := func(shape string) {
		compare(shape+"/first", sandboxPage(store.SandboxFilter{}, false))
		compare(shape+"/deep", sandboxPage(store.SandboxFilter{}, true))
		compare(shape+"/small-tenant", sandboxPage(store.SandboxFilter{Tenant: "small"}, false))
		compare(shape+"/owner", sandboxPage(store.SandboxFilter{Owner: "rare"}, false))
		compare(shape+"/common-label", sandboxPage(store.SandboxFilter{Labels: map[string]string{"app": "chat"}}, true))
		compare(shape+"/rare-label", sandboxPage(store.SandboxFilter{Labels: map[string]string{"team": "rare"}}, false))
		compare(shape+"/both-labels", sandboxPage(store.SandboxFilter{Labels: map[string]string{"app": "chat", "team": "rare"}}, false))
	}
	compareSandboxes("live")
	compare("events/first", eventPage(store.EventFilter{}, false))
	compare("events/deep", eventPage(store.EventFilter{}, true))
	compare("events/newest", eventPage(store.EventFilter{NewestFirst: true}, false))
	compare("events/small-tenant", eventPage(store.EventFilter{Tenant: "small"}, false))
	compare("events/owner", eventPage(store.EventFilter{Owner: "rare"}, false))
	compare("events/type", eventPage(store.EventFilter{Type: "rare"}, false))
	compare("events/sandbox", eventPage(store.EventFilter{SandboxID: "rare"}, false))
	few.endMost(b)
	many.endMost(b)
	compareSandboxes("ended")
}

// ledger is a database of sandboxes, and as many events.
type ledger struct {
	db     *store.Store
	upkeep func()
	size   int
	ids    []string
}

func (l *ledger) kindOf(i int) string {
	if i%(l.size/rareRecords) == 0 {
		return "rare"
	}
	return fmt.Sprint("common-", i%3)
}

func (l *ledger) tenantOf(i int) string {
	if i%(l.size/rareRecords) == 1 {
		return "small"
	}
	return "large"
}

// each makes a change for every record, a batch to a transaction.
func (l *ledger) each(b *testing.B, change func(q store.Queries, i int) error) {
	for start := 0; start < l.size; start += fewRecords {
		must(b, l.db.Update(b.Context(), "bench", func(q store.Queries) (err error) {
			for i := start; err == nil && i < start+fewRecords; i++ {
				err = change(q, i)
			}
			return err
		}))
	}
	l.upkeep()
}

func (l *ledger) fill(b *testing.B) {
	var events []store.Event
	snapshot := `"` + strings.Repeat("x", 1200) + `"`
	l.each(b, func(q store.Queries, i int) error {
		id, kind, now := idempotency.NewID(), l.kindOf(i), store.Now()
		l.ids = append(l.ids, id)
		events = append(events, store.Event{Tenant: l.tenantOf(i), Owner: kind, SandboxID: kind, Type: kind, Details: map[string]any{"command_id": id}})
		if len(events) == fewRecords {
			must(b, q.AppendEvents(b.Context(), events...))
			events = nil
		}
		return q.AddSandbox(b.Context(), store.Sandbox{
			ID: id, Tenant: l.tenantOf(i), Owner: kind, RunID: id, Labels: map[string]string{"app": "chat", "team": kind},
			ConfigurationID: "default", Resolved: snapshot, NodeID: "node", State: store.Running, CreatedAt: now, ActiveAt: now,
		})
	})
}

func (l *ledger) endMost(b *testing.B) {
	l.each(b, func(q store.Queries, i int) error {
		if l.kindOf(i) == "rare" || l.tenantOf(i) == "small" {
			return nil
		}
		return q.SaveSandbox(b.Context(), store.Sandbox{ID: l.ids[i], NodeID: "node", State: store.Ended, EndedAt: store.Now()})
	})
}

// sandboxPage lists from the start or, if deep, from the middle.
func sandboxPage(filter store.SandboxFilter, deep bool) func(*testing.B, *ledger) int {
	filter.Tenant = cmp.Or(filter.Tenant, "large")
	return func(b *testing.B, l *ledger) int {
		page := store.Page{Limit: pageSize}
		if deep {
			page.After = l.ids[l.size/2]
		}
		records, err := l.db.LiveSandboxes(b.Context(), filter, page)
		must(b, err)
		return len(records)
	}
}

func eventPage(filter store.EventFilter, deep bool) func(*testing.B, *ledger) int {
	filter.Tenant, filter.Limit = cmp.Or(filter.Tenant, "large"), pageSize
	return func(b *testing.B, l *ledger) int {
		if deep {
			filter.After = int64(l.size / 2)
		}
		events, err := l.db.Events(b.Context(), filter)
		must(b, err)
		return len(events)
	}
}
