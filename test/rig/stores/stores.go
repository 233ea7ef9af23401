//go:build linux

// Package stores runs one test against both of control's databases.
package stores

import (
	"path/filepath"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/test/rig/postgres"
)

// Open returns an empty store, which lasts until the test ends.
type Open func(testing.TB) *store.Store

// Each runs suite on SQLite, and then on PostgreSQL. Starting that takes a second
// or two, so a suite should hold many cases, which each open a store.
func Each(t *testing.T, suite func(*testing.T, Open)) {
	t.Run("sqlite", func(t *testing.T) { suite(t, SQLite) })
	t.Run("postgres", func(t *testing.T) { suite(t, On(postgres.Start(t))) })
}

// SQLite is the [Open] of SQLite.
func SQLite(tb testing.TB) *store.Store {
	tb.Helper()
	db, err := store.OpenSQLite(tb.Context(), filepath.Join(tb.TempDir(), "glovebox.db"))
	return closeLater(tb, db, err)
}

// On returns the [Open] of a server.
func On(server *postgres.Server) Open {
	return func(tb testing.TB) *store.Store {
		tb.Helper()
		db, err := store.OpenPostgres(tb.Context(), secret.NewValue(server.NewDatabase(tb)), 8)
		return closeLater(tb, db, err)
	}
}

func closeLater(tb testing.TB, db *store.Store, err error) *store.Store {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { db.Close() })
	return db
}
