package pgstore

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

type sqlDriver struct {
	db      *sql.DB
	unnamed unnamed
}

func (d *sqlDriver) use(ctx context.Context, do func(*sql.Conn) error) error {
	// On the DB itself, database/sql would repeat a statement that meets a bad connection.
	conn, err := d.db.Conn(ctx)
	if err != nil {
		return unsentError{err}
	}
	defer func() { releaseSQL(conn, err) }()
	err = do(conn)
	return err
}

type querier interface {
	QueryContext(ctx context.Context, sql string, args ...any) (*sql.Rows, error)
}

func (d *sqlDriver) run(ctx context.Context, on querier, s statement) error {
	rows, err := on.QueryContext(ctx, s.sql, d.unnamed.arguments(s)...)
	if err == nil {
		defer rows.Close()
		err = s.readAll(rows)
	}
	if _, isPgx := errors.AsType[*pgconn.PgError](err); isPgx && lostStatement(err) {
		d.unnamed.Store(true)
	}
	return err
}

func (d *sqlDriver) query(ctx context.Context, s statement) error {
	return d.use(ctx, func(conn *sql.Conn) error { return d.run(ctx, conn, s) })
}

// queryOnSpare lifts the limit while it connects, as a DB does not tell how it does
// that. The DB closes a connection that comes back over the limit.
func (d *sqlDriver) queryOnSpare(ctx context.Context, s statement) error {
	if d.size() != 1 {
		return d.query(ctx, s)
	}
	d.db.SetMaxOpenConns(2)
	conn, err := d.db.Conn(ctx)
	d.db.SetMaxOpenConns(1)
	if err != nil {
		return unsentError{err}
	}
	err = d.run(ctx, conn, s)
	releaseSQL(conn, err)
	return err
}

func (d *sqlDriver) script(ctx context.Context, script string) error {
	return d.use(ctx, func(conn *sql.Conn) error {
		_, err := conn.ExecContext(ctx, script)
		return err
	})
}

func (d *sqlDriver) size() int { return d.db.Stats().MaxOpenConnections }

// closeIdle does nothing: database/sql offers only to change its limit, for good.
func (d *sqlDriver) closeIdle() {}

func releaseSQL(conn *sql.Conn, err error) {
	if hasCode(err, readOnly) {
		_ = conn.Raw(func(any) error { return sqldriver.ErrBadConn })
	}
	_ = conn.Close()
}

func (d *sqlDriver) begin(ctx context.Context, level sql.IsolationLevel, silence time.Duration, first statement) (driverTx, error) {
	conn, err := d.db.Conn(ctx)
	if err != nil {
		return nil, unsentError{err}
	}
	t := &sqlTx{driver: d, conn: conn}
	// A sql.Tx ends with the context that began it, and this one must outlast the function's.
	t.life, t.kill = context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, t.kill)
	defer stop()
	if t.tx, err = conn.BeginTx(t.life, &sql.TxOptions{Isolation: level}); err != nil {
		t.kill()
		releaseSQL(conn, err)
		return nil, err
	}
	if err = d.run(ctx, t.tx, first); err == nil {
		t.lent, err = lend(t.life, t.tx, silence)
	}
	if err != nil {
		t.release(ctx, err)
		return nil, err
	}
	return t, nil
}

type sqlTx struct {
	driver *sqlDriver
	conn   *sql.Conn
	tx     *sql.Tx
	lent   *lentConn
	life   context.Context
	kill   context.CancelFunc
}

func (t *sqlTx) handle() any { return t.lent.handle }

func (t *sqlTx) commit(ctx context.Context, last []statement) (err error) {
	defer func() { t.release(ctx, err) }()
	defer context.AfterFunc(ctx, t.kill)()
	if err := t.lent.takeBack(ctx); err != nil {
		return err
	}
	for _, s := range last {
		if err := t.driver.run(ctx, t.tx, s); err != nil {
			return err
		}
	}
	return t.tx.Commit()
}

func (t *sqlTx) rollback(ctx context.Context) {
	_ = t.lent.takeBack(ctx)
	t.release(ctx, nil)
}

// release rolls back what is still open, and closes the connection if the context ends first.
func (t *sqlTx) release(ctx context.Context, err error) {
	defer t.kill()
	defer context.AfterFunc(ctx, t.kill)()
	_ = t.tx.Rollback()
	releaseSQL(t.conn, err)
}
