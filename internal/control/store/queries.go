package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/internal/control/fault"
)

// ErrNoRecord is the error of a query for one record, when there is none. It is
// for a service to put in the caller's terms.
var ErrNoRecord = errors.New("there is no such record")

// Queries reads and writes records, in a transaction or outside one.
type Queries struct {
	reader, writer interface {
		ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	}
}

// Page asks for a part of a list, in the order of its key.
type Page struct {
	// After is the key of the last record seen, or empty for the start.
	After string
	Limit int
}

// byID narrows a query to the page, and returns its ending. Ids are in the order of their making.
func (p Page) byID(where *conditions, newestFirst bool) string {
	past, order := `id > %s`, `id`
	if newestFirst {
		past, order = `id < %s`, `id DESC`
	}
	if p.After != "" || !newestFirst {
		where.add(past, p.After)
	}
	return fmt.Sprintf(`ORDER BY %s LIMIT %d`, order, p.Limit)
}

// exec runs a statement, and returns the number of records that it changed.
func (q Queries) exec(ctx context.Context, statement string, args ...any) (int64, error) {
	values, err := plain(args)
	if err != nil {
		return 0, err
	}
	result, err := q.writer.ExecContext(ctx, statement, values...)
	if err != nil {
		return 0, explain(ctx, err)
	}
	changed, err := result.RowsAffected()
	return changed, explain(ctx, err)
}

// changeOne is exec for a statement whose condition may not hold.
func (q Queries) changeOne(ctx context.Context, statement string, args ...any) (bool, error) {
	changed, err := q.exec(ctx, statement, args...)
	return changed > 0, err
}

// do is exec for a caller that needs no count.
func (q Queries) do(ctx context.Context, statement string, args ...any) error {
	_, err := q.exec(ctx, statement, args...)
	return err
}

// all runs a query. For each record, fields returns where its columns go.
func all[T any](ctx context.Context, q Queries, fields func(*T) []any, query string, args ...any) ([]T, error) {
	values, err := plain(args)
	if err != nil {
		return nil, err
	}
	rows, err := q.reader.QueryContext(ctx, query, values...)
	if err != nil {
		return nil, explain(ctx, err)
	}
	defer rows.Close()
	var records []T
	for rows.Next() {
		var record T
		if err := rows.Scan(fields(&record)...); err != nil {
			return nil, explain(ctx, err)
		}
		records = append(records, record)
	}
	return records, explain(ctx, rows.Err())
}

// one is all for a query of a single record.
func one[T any](ctx context.Context, q Queries, fields func(*T) []any, query string, args ...any) (record T, err error) {
	records, err := all(ctx, q, fields, query, args...)
	if err != nil {
		return record, err
	} else if len(records) == 0 {
		return record, ErrNoRecord
	}
	return records[0], nil
}

// column is the fields of a query for a single column.
func column[T any](value *T) []any { return []any{value} }

// placeholders returns "$from, …", one for each of count arguments.
func placeholders(from, count int) string {
	list := make([]string, count)
	for i := range list {
		list[i] = "$" + strconv.Itoa(from+i)
	}
	return strings.Join(list, ", ")
}

// plain converts arguments in the same way for both databases, and refuses the
// text that only one of them would take.
func plain(args []any) ([]any, error) {
	values := make([]any, len(args))
	for i, arg := range args {
		value, err := driver.DefaultParameterConverter.ConvertValue(arg)
		if err != nil {
			return nil, err
		}
		if text, ok := value.(string); ok && (!utf8.ValidString(text) || strings.ContainsRune(text, 0)) {
			return nil, fault.Invalid.Errorf("%.80q holds a NUL byte or is not UTF-8; check the id or the cursor", text)
		}
		values[i] = value
	}
	return values, nil
}

func explain(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return fault.Unavailable.Errorf("the database failed; try again, and see the service's log if it goes on").Because(err)
}

// stamp stores a time as microseconds since 1970, and the zero time as 0. A
// [time.Duration] is stored as it is, in nanoseconds.
type stamp time.Time

func (s stamp) Value() (driver.Value, error) {
	if time.Time(s).IsZero() {
		return int64(0), nil
	}
	return time.Time(s).UnixMicro(), nil
}

func (s *stamp) Scan(value any) error {
	micros, ok := value.(int64)
	if !ok {
		return fmt.Errorf("a time is stored as %T", value)
	}
	if *s = (stamp{}); micros != 0 {
		*s = stamp(time.UnixMicro(micros).UTC())
	}
	return nil
}

// Now returns the time as the store would give it back.
func Now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

// asJSON stores what a pointer points to as JSON text.
type asJSON struct{ pointer any }

func (j asJSON) Value() (driver.Value, error) {
	text, err := json.Marshal(j.pointer)
	return string(text), err
}

func (j asJSON) Scan(value any) error {
	text, ok := value.(string)
	if !ok {
		return fmt.Errorf("JSON is stored as %T", value)
	}
	return json.Unmarshal([]byte(text), j.pointer)
}

// conditions builds a WHERE clause out of the filters that were given, so that
// each combination gets a plan of its own.
type conditions struct {
	clauses []string
	args    []any
}

// add adds a clause, which has a %s for each argument.
func (c *conditions) add(clause string, args ...any) {
	names := make([]any, len(args))
	for i := range args {
		names[i] = placeholders(len(c.args)+i+1, 1)
	}
	c.clauses, c.args = append(c.clauses, fmt.Sprintf(clause, names...)), append(c.args, args...)
}

func (c *conditions) addIfSet(clause, arg string) {
	if arg != "" {
		c.add(clause, arg)
	}
}

func (c conditions) String() string { return strings.Join(c.clauses, " AND ") }
