//go:build linux

package audit

import (
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/test/rig/postgres"
)

func TestEventsOutlastAnOutage(t *testing.T) {
	server := postgres.Start(t)
	db, err := store.OpenPostgres(t.Context(), secret.NewValue(server.NewDatabase(t)), 2)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	trail := NewTrail(db, slog.New(slog.DiscardHandler))
	defer trail.Close()

	server.Stop()
	trail.Record(store.Event{Tenant: "acme", Type: "first"})
	trail.Record(store.Event{Tenant: "acme", Type: "unstorable", Details: map[string]any{"no JSON": func() {}}})
	trail.Record(store.Event{Tenant: "acme", Type: "last"})
	server.Resume(t)

	var types []string
	for deadline := time.Now().Add(time.Minute); len(types) < 2 && time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		events, _ := db.Events(t.Context(), store.EventFilter{Tenant: "acme", Limit: 10}) // The first may meet a dead connection.
		types = nil
		for _, event := range events {
			types = append(types, event.Type)
		}
	}
	if !slices.Equal(types, []string{"first", "last"}) {
		t.Errorf("the trail has %q", types)
	}
}
