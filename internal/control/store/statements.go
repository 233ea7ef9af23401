package store

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"

	"modernc.org/sqlite"
)

// maxStatements is well above the queries that have a fixed text.
const maxStatements = 256

// sqliteConnector makes connections that keep their statements prepared, as pgx's do.
// Parsing is most of what a short query costs.
type sqliteConnector struct{ source string }

func (sqliteConnector) Driver() driver.Driver { return &sqlite.Driver{} }

func (c sqliteConnector) Connect(context.Context) (driver.Conn, error) {
	opened, err := c.Driver().Open(c.source)
	if err != nil {
		return nil, err
	}
	conn, ok := opened.(sqliteConn)
	if !ok {
		return nil, errors.Join(fmt.Errorf("a %T lacks a method", opened), opened.Close())
	}
	return &preparingConn{sqliteConn: conn, statements: map[string]statement{}}, nil
}

type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.Pinger
	driver.SessionResetter
	driver.Validator
}

type statement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// preparingConn relies on each query's rows being closed before the next begins.
type preparingConn struct {
	sqliteConn
	statements map[string]statement
}

func (c *preparingConn) prepared(ctx context.Context, query string) (statement, error) {
	if known, ok := c.statements[query]; ok {
		return known, nil
	}
	if len(c.statements) == maxStatements {
		if err := c.forget(); err != nil {
			return nil, err
		}
	}
	made, err := c.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	usable, ok := made.(statement)
	if !ok {
		return nil, errors.Join(fmt.Errorf("a %T lacks a method", made), made.Close())
	}
	c.statements[query] = usable
	return usable, nil
}

func (c *preparingConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	s, err := c.prepared(ctx, query)
	if err != nil {
		return nil, err
	}
	return s.ExecContext(ctx, args)
}

func (c *preparingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	s, err := c.prepared(ctx, query)
	if err != nil {
		return nil, err
	}
	return s.QueryContext(ctx, args)
}

func (c *preparingConn) forget() (err error) {
	for _, s := range c.statements {
		err = errors.Join(err, s.Close())
	}
	clear(c.statements)
	return err
}

func (c *preparingConn) Close() error { return errors.Join(c.forget(), c.sqliteConn.Close()) }
