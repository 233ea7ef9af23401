//go:build linux

package store_test

import (
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/test/rig/postgres"
	"github.com/glovebox-sh/glovebox/test/rig/stores"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func update(t *testing.T, db *store.Store, change func(store.Queries) error) {
	t.Helper()
	must(t, db.Update(t.Context(), "test", change))
}

func TestStore(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		for name, test := range map[string]func(*testing.T, *store.Store){
			"a record comes back whole":         testRoundTrip,
			"a failed update changes nothing":   testRollback,
			"updates under a lock take turns":   testLock,
			"lists are filtered and paged":      testListing,
			"text that only one database takes": testBadText,
			"events":                            testEvents,
			"purging spares what is current":    testPurging,
			"an outage is retriable":            testOutage,
		} {
			t.Run(name, func(t *testing.T) { test(t, open(t)) })
		}
	})
}

func testRoundTrip(t *testing.T, db *store.Store) {
	now := store.Now()
	want := store.Sandbox{
		ID: "s", Tenant: "t", Owner: "o|é", ConversationID: "c", RunID: "r", LeaseEpoch: 1 << 40, Leased: true, Labels: map[string]string{"a": `'";--表`},
		ConfigurationID: "gone", Resolved: `{"a":1}`, HasEgress: true, IdleTimeout: time.Second, MaximumLifetime: 9000 * time.Hour,
		NodeID: "n", VolumeID: "007", VolumeIsNew: true, State: store.Running, Reset: "workspace", ResetCommandID: "x",
		CreatedAt: now, ActiveAt: now.Add(time.Microsecond), Deadline: now.Add(time.Hour),
	}
	want.Run.Epoch, want.Run.ExpiresAt = 7, now
	update(t, db, func(q store.Queries) error {
		return errors.Join(q.AddSandbox(t.Context(), want), q.SaveRun(t.Context(), store.Run{Tenant: "t", Owner: "o|é", ID: "r", Epoch: 7, ExpiresAt: now}))
	})
	got, err := db.Sandbox(t.Context(), "s")
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func testRollback(t *testing.T, db *store.Store) {
	failure := errors.New("failure")
	if err := db.Update(t.Context(), "test", func(q store.Queries) error {
		return errors.Join(q.AddSandbox(t.Context(), store.Sandbox{ID: "s"}), failure)
	}); !errors.Is(err, failure) {
		t.Fatal(err)
	}
	if _, err := db.Sandbox(t.Context(), "s"); !errors.Is(err, store.ErrNoRecord) {
		t.Error(err)
	}
}

func testLock(t *testing.T, db *store.Store) {
	ctx := t.Context()
	must(t, db.SaveRun(ctx, store.Run{ID: "r"}))
	var racing errgroup.Group
	for range 40 {
		racing.Go(func() error {
			return db.Update(ctx, "test", func(q store.Queries) error {
				run, err := q.Run(ctx, "", "", "r")
				run.Epoch++
				return errors.Join(err, q.SaveRun(ctx, run))
			})
		})
	}
	must(t, racing.Wait())
	if run, err := db.Run(ctx, "", "", "r"); err != nil || run.Epoch != 40 {
		t.Error(run, err)
	}
}

func testListing(t *testing.T, db *store.Store) {
	ctx := t.Context()
	update(t, db, func(q store.Queries) (err error) {
		for i := range 10 {
			record := store.Sandbox{
				ID: fmt.Sprint(i), Tenant: []string{"a", "a", "b"}[i%3], Owner: []string{"ann", "bob"}[i%2], State: store.Running,
				Labels: map[string]string{"half": fmt.Sprint(i / 5), "all": "yes"},
			}
			if err = errors.Join(err, q.AddSandbox(ctx, record)); i == 3 {
				record.State, record.EndedAt = store.Ended, store.Now()
				err = errors.Join(err, q.SaveSandbox(ctx, record))
			}
		}
		return err
	})
	for want, filter := range map[string]store.SandboxFilter{
		"014679": {Tenant: "a"},
		"046":    {Tenant: "a", Owner: "ann"},
		"014":    {Tenant: "a", Labels: map[string]string{"half": "0"}},
		"79":     {Tenant: "a", Owner: "bob", Labels: map[string]string{"half": "1", "all": "yes"}},
		"":       {Tenant: "c"},
	} {
		var got string
		for page := (store.Page{Limit: 2}); ; page.After = got[len(got)-1:] {
			records, err := db.LiveSandboxes(ctx, filter, page)
			if must(t, err); len(records) == 0 {
				break
			}
			for _, record := range records {
				got += record.ID
			}
		}
		if got != want {
			t.Errorf("%+v lists %q, want %q", filter, got, want)
		}
	}
	if ofTenant, ofOwner, err := db.CountSandboxes(ctx, "a", "bob"); err != nil || ofTenant != 6 || ofOwner != 3 {
		t.Error(ofTenant, ofOwner, err)
	}
}

func testBadText(t *testing.T, db *store.Store) {
	for _, id := range []string{"a\x00", "\xff"} {
		if _, err := db.Sandbox(t.Context(), id); !errors.Is(err, fault.Invalid) {
			t.Errorf("%q: %v", id, err)
		}
	}
}

func types(t *testing.T, db *store.Store, filter store.EventFilter) (joined string) {
	t.Helper()
	filter.Limit = 100
	events, err := db.Events(t.Context(), filter)
	must(t, err)
	for _, event := range events {
		joined += event.Type
	}
	return joined
}

func testEvents(t *testing.T, db *store.Store) {
	events := []store.Event{
		{Tenant: "t", Owner: "ann", SandboxID: "1", Type: "a", Once: "x", Details: map[string]any{"path": "\x00\xff"}},
		{Tenant: "t", Owner: "ann", SandboxID: "1", Type: "repeat", Once: "x"},
		{Tenant: "t", Owner: "bob", SandboxID: "2", Type: "b", Once: "x"},
		{Tenant: "t", Owner: "ann", Type: "c"},
	}
	events = append(events, slices.Repeat([]store.Event{{Tenant: "u", Type: "d"}}, 60)...)
	update(t, db, func(q store.Queries) error { return q.AppendEvents(t.Context(), events...) })
	for want, filter := range map[string]store.EventFilter{
		"abc":                   {Tenant: "t"},
		"cba":                   {Tenant: "t", NewestFirst: true},
		"ac":                    {Tenant: "t", Owner: "ann"},
		"a":                     {SandboxID: "1"},
		"b":                     {Tenant: "t", Type: "b"},
		"bc":                    {Tenant: "t", After: 1},
		"ba":                    {Tenant: "t", After: 4, NewestFirst: true},
		strings.Repeat("d", 60): {Tenant: "u"},
	} {
		if got := types(t, db, filter); got != want {
			t.Errorf("%+v lists %q, want %q", filter, got, want)
		}
	}
}

func testPurging(t *testing.T, db *store.Store) {
	ctx, now := t.Context(), store.Now()
	old, cut := now.Add(-2*time.Hour), now.Add(-time.Hour)
	update(t, db, func(q store.Queries) error {
		return errors.Join(
			q.AddSandbox(ctx, store.Sandbox{ID: "live", CreatedAt: old}), q.AddSandbox(ctx, store.Sandbox{ID: "recent", EndedAt: now}),
			q.AddSandbox(ctx, store.Sandbox{ID: "old", EndedAt: old}),
			q.SaveRun(ctx, store.Run{ID: "recent", ExpiresAt: now}), q.SaveRun(ctx, store.Run{ID: "old", ExpiresAt: old}),
			q.SaveConversation(ctx, store.Conversation{ID: "live"}), q.SaveConversation(ctx, store.Conversation{ID: "old", IdleSince: old}),
			q.SaveConversation(ctx, store.Conversation{ID: "recent", IdleSince: old, VolumeID: "v"}),
			q.AppendEvents(ctx, store.Event{Type: "a", At: old}, store.Event{Type: "b"}, store.Event{Type: "c"}))
	})
	purged := func(found bool, err error) {
		t.Helper()
		if must(t, err); !found {
			t.Error("nothing was purged")
		}
	}
	purged(db.PurgeSandboxes(ctx, cut))
	purged(db.PurgeRuns(ctx, cut))
	purged(db.PurgeConversations(ctx, cut))
	for id, kept := range map[string]bool{"live": true, "recent": true, "old": false} {
		if _, err := db.Sandbox(ctx, id); (err == nil) != kept {
			t.Errorf("the sandbox %s: %v", id, err)
		}
		if _, err := db.Conversation(ctx, "", "", id); (err == nil) != kept {
			t.Errorf("the conversation %s: %v", id, err)
		}
		if _, err := db.Run(ctx, "", "", id); (err == nil) != (id == "recent") {
			t.Errorf("the run %s: %v", id, err)
		}
	}
	for _, step := range []struct {
		keep int64
		want string
	}{{100, "bc"}, {1, "c"}} {
		if purged(db.PurgeEvents(ctx, cut, step.keep)); types(t, db, store.EventFilter{}) != step.want {
			t.Errorf("keeping %d leaves %q", step.keep, types(t, db, store.EventFilter{}))
		}
	}
}

func testOutage(t *testing.T, db *store.Store) {
	must(t, db.Close())
	if _, err := db.Sandbox(t.Context(), "s"); !errors.Is(err, fault.Unavailable) || !errors.Is(db.Ping(t.Context()), fault.Unavailable) {
		t.Error(err)
	}
}

func TestOpening(t *testing.T) {
	file, url := filepath.Join(t.TempDir(), "a b?#%.db"), postgres.Start(t).NewDatabase(t)
	for driver, database := range map[string]struct {
		open   func() (*store.Store, error)
		source string
	}{
		"sqlite": {func() (*store.Store, error) { return store.OpenSQLite(t.Context(), file) }, "file:" + filepath.Dir(file) + "/a b%3f%23%25.db"},
		"pgx":    {func() (*store.Store, error) { return store.OpenPostgres(t.Context(), secret.NewValue(url), 2) }, url},
	} {
		var replicas errgroup.Group
		for range 3 {
			replicas.Go(func() error {
				db, err := database.open()
				if err != nil {
					return err
				}
				return db.Close()
			})
		}
		must(t, replicas.Wait())

		raw, err := sql.Open(driver, database.source)
		must(t, err)
		_, err = raw.Exec(`INSERT INTO schema_versions (version_id, is_applied) VALUES (9999, TRUE)`)
		must(t, errors.Join(err, raw.Close()))
		if _, err := database.open(); err == nil || !strings.Contains(err.Error(), "version 9999") || !strings.Contains(err.Error(), "upgrade Glovebox") {
			t.Errorf("%s from a later release: %v", driver, err)
		}
	}
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Error(info, err)
	}
	if _, err := store.OpenPostgres(t.Context(), secret.NewValue("postgres://u:hunter2@[/x"), 2); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a malformed URL: %v", err)
	}
}
