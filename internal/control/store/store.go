// Package store keeps control's records, in SQLite or PostgreSQL, through one set
// of queries. Start at [OpenSQLite] or [OpenPostgres].
//
// It holds no rules. A service that must read and then write does both in
// [Store.Update], under a lock that it names.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"

	"github.com/glovebox-sh/glovebox/internal/control/secret"
)

// A released migration never changes. Each is valid in both dialects.
//
//go:embed migrations/*.sql
var migrations embed.FS

// Store is a database. Each of its own [Queries] is a transaction by itself.
type Store struct {
	Queries
	// SQLite has one writer, so writes queue here and not in its busy handler.
	readers, writers *sql.DB
	dialect          goose.Dialect
}

func newStore(readers, writers *sql.DB, dialect goose.Dialect) *Store {
	return &Store{reader: readers, writer: writers, readers: readers, writers: writers, dialect: dialect}
}

// OpenSQLite opens the database in a file, which other processes may have open
// too. It creates and migrates it if need be.
func OpenSQLite(ctx context.Context, path string) (*Store, error) {
	opening := flock.New(path+"-lock", flock.SetPermissions(0o600))
	if _, err := opening.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return nil, err
	}
	defer opening.Close()
	// SQLite would make the file readable to all, and gives its journals the same mode.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		file.Close()
	} else if !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	s := newStore(
		connectSQLite(path, "_pragma=query_only(1)", 4),
		connectSQLite(path, "_pragma=journal_mode(wal)&_pragma=synchronous(full)&_pragma=foreign_keys(1)&_txlock=immediate", 1),
		goose.DialectSQLite3)
	if err := s.migrate(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("can't open the database %q: %w", path, err), s.Close())
	}
	return s, nil
}

func connectSQLite(path, options string, connections int) *sql.DB {
	source := url.URL{Scheme: "file", Path: filepath.ToSlash(path), RawQuery: "_pragma=busy_timeout(10000)&" + options}
	db := sql.OpenDB(sqliteConnector{source.String()})
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db
}

// OpenPostgres connects to a database, and migrates it if need be. Replicas may
// do so at the same time.
func OpenPostgres(ctx context.Context, address secret.Value, maxConnections int) (*Store, error) {
	config, err := pgx.ParseConfig(address.Reveal())
	if err != nil {
		// The library's message quotes the URL, and can miss the password in a malformed one.
		return nil, errors.New("the database's URL can't be read; write it like postgres://user:password@host/name")
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 10 * time.Second
	}
	db := stdlib.OpenDB(*config, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		// A replica that is cut off must not keep its locks.
		_, err := conn.Exec(ctx, "SET idle_in_transaction_session_timeout = '30s'")
		return err
	}))
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	s := newStore(db, db, goose.DialectPostgres)
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 600))
	if err == nil {
		err = s.migrate(ctx, goose.WithSessionLocker(locker))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("can't open the database: %w", err), s.Close())
	}
	return s, nil
}

func (s *Store) migrate(ctx context.Context, options ...goose.ProviderOption) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(s.dialect, s.writers, files,
		append(options, goose.WithTableName("schema_versions"), goose.WithDisableGlobalRegistry(true))...)
	if err != nil {
		return err
	}
	if _, err := provider.Up(ctx); err != nil {
		return err
	}
	found, known, err := provider.GetVersions(ctx)
	if err == nil && found > known {
		return fmt.Errorf("its schema has version %d, and this release reads up to %d; upgrade Glovebox", found, known)
	}
	return err
}

// Close closes the database.
func (s *Store) Close() error { return errors.Join(s.readers.Close(), s.writers.Close()) }

// Ping checks that the database answers.
func (s *Store) Ping(ctx context.Context) error { return explain(ctx, s.readers.PingContext(ctx)) }

// Update runs change in one transaction, which commits unless change fails.
// Updates that name the same lock run one at a time, across all replicas. Inside,
// use only the queries given: the store's own may wait for this very connection.
func (s *Store) Update(ctx context.Context, lockName string, change func(Queries) error) error {
	tx, err := s.writers.BeginTx(ctx, nil)
	if err != nil {
		return explain(ctx, err)
	}
	defer func() { _ = tx.Rollback() }() // After a commit it does nothing.
	q := Queries{reader: tx, writer: tx}
	// In SQLite, beginning has locked everything.
	if s.dialect == goose.DialectPostgres {
		if _, err := q.exec(ctx, `SELECT pg_advisory_xact_lock(hashtextextended($1, 0))`, lockName); err != nil {
			return err
		}
	}
	if err := change(q); err != nil {
		return err
	}
	return explain(ctx, tx.Commit())
}
