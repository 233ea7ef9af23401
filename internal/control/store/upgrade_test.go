//go:build linux

package store_test

import (
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/pressly/goose/v3"

	"github.com/glovebox-sh/glovebox/internal/control/secret"
	"github.com/glovebox-sh/glovebox/internal/control/store"
	"github.com/glovebox-sh/glovebox/test/rig/postgres"
)

func TestASandboxFromBeforeTimeoutsLivesOn(t *testing.T) {
	file, url := filepath.Join(t.TempDir(), "old.db"), postgres.Start(t).NewDatabase(t)
	for _, database := range []struct {
		dialect        goose.Dialect
		driver, source string
		open           func() (*store.Store, error)
	}{
		{goose.DialectSQLite3, "sqlite", file, func() (*store.Store, error) { return store.OpenSQLite(t.Context(), file) }},
		{goose.DialectPostgres, "pgx", url, func() (*store.Store, error) { return store.OpenPostgres(t.Context(), secret.NewValue(url), 2) }},
	} {
		raw, err := sql.Open(database.driver, database.source)
		must(t, err)
		migrations, err := goose.NewProvider(database.dialect, raw, os.DirFS("migrations"), goose.WithTableName("schema_versions"))
		must(t, err)
		_, err = migrations.UpTo(t.Context(), 7)
		must(t, err)
		now := store.Now()
		_, err = raw.Exec(`INSERT INTO sandboxes VALUES ('s', 't', 'o', '', 'r', 1, FALSE, '{}', 'c', FALSE, '{}', FALSE, $1, $1, 'n', '', FALSE, 'running', '', '', '', $2, $2, $3, 0)`,
			int64(1<<50), now.UnixMicro(), now.AddDate(0, 0, 1).UnixMicro())
		must(t, errors.Join(err, raw.Close()))

		db, err := database.open()
		must(t, err)
		record, err := db.Sandbox(t.Context(), "s")
		must(t, err)
		isDue := func() bool {
			due, err := db.DueSandboxes(t.Context(), "", now, now)
			must(t, err)
			return len(due) == 1
		}
		if !record.TimeoutAt.IsZero() || record.HasVariables || isDue() {
			t.Errorf("%s: %+v", database.driver, record)
		}
		record.TimeoutAt = now
		if must(t, db.SaveSandbox(t.Context(), record)); !isDue() {
			t.Errorf("%s: it is not due at its timeout", database.driver)
		}
		must(t, db.Close())
	}
}
