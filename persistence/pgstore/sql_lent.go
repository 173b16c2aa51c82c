package pgstore

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"io"
	"reflect"
	"time"
)

// lentConn stands between a function and its real transaction. Libraries want a
// *sql.Tx, whose Commit only a driver can refuse, so this is a driver with one
// connection, which hands every statement on.
type lentConn struct {
	real   *sql.Tx
	db     *sql.DB
	handle *sql.Tx
	gate   gate
	// lent ends when the transaction is taken back, and with it any statement.
	lent context.Context
	end  context.CancelFunc
}

func lend(ctx context.Context, real *sql.Tx, silence time.Duration) (_ *lentConn, err error) {
	c := &lentConn{real: real}
	c.lent, c.end = context.WithCancel(ctx)
	c.db = sql.OpenDB(c)
	if c.handle, err = c.db.BeginTx(context.WithoutCancel(ctx), nil); err != nil {
		c.end()
		c.db.Close()
		return nil, err
	}
	c.gate.pulse = startPulse(silence, func(ctx context.Context) error {
		_, err := real.ExecContext(ctx, pingSQL)
		return err
	})
	return c, nil
}

// takeBack ends the function's use, and says why that may not be committed.
func (c *lentConn) takeBack(ctx context.Context) error {
	err := c.gate.shut(ctx)
	c.end()
	_ = c.handle.Rollback() // It waits for the statements, and closes their rows.
	_ = c.db.Close()
	return err
}

// enter lets a statement through the gate, with a context that takeBack ends.
func (c *lentConn) enter(ctx context.Context, statements ...string) (_ context.Context, leave func(), _ error) {
	passed, err := c.gate.enter(ctx, statements...)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.lent, cancel)
	return ctx, func() { stop(); cancel(); passed() }, nil
}

// whole runs a statement that leaves no rows open.
func whole[T any](ctx context.Context, c *lentConn, run func(context.Context) (T, error), statements ...string) (none T, _ error) {
	ctx, leave, err := c.enter(ctx, statements...)
	if err != nil {
		return none, err
	}
	defer leave()
	return run(ctx)
}

func (c *lentConn) Connect(context.Context) (sqldriver.Conn, error) { return c, nil }
func (c *lentConn) Open(string) (sqldriver.Conn, error)             { return c, nil }
func (c *lentConn) Driver() sqldriver.Driver                        { return c }
func (c *lentConn) Begin() (sqldriver.Tx, error)                    { return c, nil }
func (c *lentConn) Close() error                                    { return nil }
func (c *lentConn) Commit() error                                   { return errOwnCommit }

func (c *lentConn) Rollback() error {
	c.gate.rolledBack.Store(true)
	return nil
}

// CheckNamedValue leaves each argument to the real driver.
func (c *lentConn) CheckNamedValue(*sqldriver.NamedValue) error { return nil }

func (c *lentConn) ExecContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	return whole(ctx, c, func(ctx context.Context) (sql.Result, error) {
		return c.real.ExecContext(ctx, query, arguments(args)...)
	}, query)
}

func (c *lentConn) QueryContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	return c.query(ctx, func(ctx context.Context) (*sql.Rows, error) {
		return c.real.QueryContext(ctx, query, arguments(args)...)
	}, query)
}

func (c *lentConn) query(ctx context.Context, run func(context.Context) (*sql.Rows, error), statements ...string) (sqldriver.Rows, error) {
	ctx, leave, err := c.enter(ctx, statements...)
	if err != nil {
		return nil, err
	}
	rows, err := run(ctx)
	if err != nil {
		leave()
		return nil, err
	}
	types, err := rows.ColumnTypes()
	lent := lentSQLRows{rows, types, leave}
	if err != nil {
		lent.Close()
		return nil, err
	}
	return lent, nil
}

func (c *lentConn) Prepare(query string) (sqldriver.Stmt, error) {
	return c.PrepareContext(c.lent, query)
}

func (c *lentConn) PrepareContext(ctx context.Context, query string) (sqldriver.Stmt, error) {
	real, err := whole(ctx, c, func(ctx context.Context) (*sql.Stmt, error) { return c.real.PrepareContext(ctx, query) }, query)
	return lentStmt{conn: c, real: real}, err
}

func arguments(named []sqldriver.NamedValue) []any {
	args := make([]any, len(named))
	for i, arg := range named {
		if args[i] = arg.Value; arg.Name != "" {
			args[i] = sql.Named(arg.Name, arg.Value)
		}
	}
	return args
}

type lentStmt struct {
	sqldriver.Stmt // Its Exec and Query are never called beside those with a context.
	conn           *lentConn
	real           *sql.Stmt
}

func (s lentStmt) Close() error  { return s.real.Close() }
func (s lentStmt) NumInput() int { return -1 }

func (s lentStmt) ExecContext(ctx context.Context, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	return whole(ctx, s.conn, func(ctx context.Context) (sql.Result, error) { return s.real.ExecContext(ctx, arguments(args)...) })
}

func (s lentStmt) QueryContext(ctx context.Context, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	return s.conn.query(ctx, func(ctx context.Context) (*sql.Rows, error) { return s.real.QueryContext(ctx, arguments(args)...) })
}

type lentSQLRows struct {
	real  *sql.Rows
	types []*sql.ColumnType
	leave func()
}

func (r lentSQLRows) Close() error {
	defer r.leave()
	return r.real.Close()
}

func (r lentSQLRows) Columns() []string {
	names := make([]string, len(r.types))
	for i, column := range r.types {
		names[i] = column.Name()
	}
	return names
}

func (r lentSQLRows) Next(values []sqldriver.Value) error {
	if !r.real.Next() {
		return cmp.Or(r.real.Err(), io.EOF)
	}
	into := make([]any, len(values))
	for i := range values {
		into[i] = (*any)(&values[i])
	}
	return r.real.Scan(into...)
}

func (r lentSQLRows) ColumnTypeDatabaseTypeName(i int) string { return r.types[i].DatabaseTypeName() }
func (r lentSQLRows) ColumnTypeScanType(i int) reflect.Type   { return r.types[i].ScanType() }
func (r lentSQLRows) ColumnTypeLength(i int) (int64, bool)    { return r.types[i].Length() }
func (r lentSQLRows) ColumnTypeNullable(i int) (bool, bool)   { return r.types[i].Nullable() }
func (r lentSQLRows) ColumnTypePrecisionScale(i int) (int64, int64, bool) {
	return r.types[i].DecimalSize()
}
