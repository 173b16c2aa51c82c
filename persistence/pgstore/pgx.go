package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// unnamed keeps pgx from preparing the store's statements, once a pooler has lost
// one. Until then they are prepared as the pool's are, which saves planning each.
type unnamed struct{ atomic.Bool }

func (u *unnamed) arguments(s statement) []any {
	if u.Load() {
		return append([]any{pgx.QueryExecModeExec}, s.args...)
	}
	return s.args
}

type pgxDriver struct {
	pool    *pgxpool.Pool
	unnamed unnamed
}

func (d *pgxDriver) use(ctx context.Context, do func(*pgxpool.Conn) error) error {
	conn, err := d.pool.Acquire(ctx)
	if err != nil {
		return unsentError{err}
	}
	defer func() { releasePgx(conn, err) }()
	err = do(conn)
	return err
}

func (d *pgxDriver) query(ctx context.Context, s statement) error {
	err := d.use(ctx, func(conn *pgxpool.Conn) error {
		rows, err := conn.Query(ctx, s.sql, d.unnamed.arguments(s)...)
		if err != nil {
			return err
		}
		defer rows.Close()
		return s.readAll(rows)
	})
	if lostStatement(err) {
		d.unnamed.Store(true)
	}
	return err
}

func (d *pgxDriver) queryOnSpare(ctx context.Context, s statement) error {
	config := d.pool.Config() // It has the hooks that sign in.
	config.MinConns, config.MinIdleConns = 0, 0
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return unsentError{err}
	}
	defer pool.Close()
	spare := pgxDriver{pool: pool}
	spare.unnamed.Store(true)
	return spare.query(ctx, s)
}

func (d *pgxDriver) script(ctx context.Context, sql string) error {
	return d.use(ctx, func(conn *pgxpool.Conn) error {
		_, err := conn.Exec(ctx, sql)
		return err
	})
}

func (d *pgxDriver) size() int { return int(d.pool.Stat().MaxConns()) }

func (d *pgxDriver) closeIdle() {
	// With this context, the pool's own hooks cannot wait for the network.
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	for _, conn := range d.pool.AcquireAllIdle(ended) {
		dropPgx(conn)
	}
}

func releasePgx(conn *pgxpool.Conn, err error) {
	switch {
	case conn.Conn().IsClosed():
		conn.Hijack() // The pool would keep its place for up to 15 s, while pgx closes it.
	case hasCode(err, readOnly):
		dropPgx(conn)
	default:
		conn.Release()
	}
}

// dropPgx closes the socket, which is safe while another goroutine uses it.
func dropPgx(conn *pgxpool.Conn) { _ = conn.Hijack().PgConn().Conn().Close() }

func (d *pgxDriver) begin(ctx context.Context, level sql.IsolationLevel, silence time.Duration, first statement) (driverTx, error) {
	conn, err := d.pool.Acquire(ctx)
	if err != nil {
		return nil, unsentError{err}
	}
	var batch pgx.Batch
	batch.BeginTx(pgx.TxOptions{IsoLevel: isolationLevels[level]})
	batch.Queue(first.sql, first.args...).Query(func(rows pgx.Rows) error { return first.readAll(rows) })
	results := conn.SendBatch(ctx, &batch)
	t := &pgxTx{conn: conn}
	t.lent = &lentTx{Tx: results.Tx(), gate: &t.gate, outermost: true}
	if err := results.Close(); err != nil {
		t.release(ctx, err)
		return nil, err
	}
	t.gate.pulse = startPulse(silence, conn.Conn().Ping)
	return t, nil
}

type pgxTx struct {
	conn *pgxpool.Conn
	gate gate
	lent *lentTx
}

func (t *pgxTx) handle() any { return t.lent }

// commit takes one round trip. The server skips the COMMIT after an error.
func (t *pgxTx) commit(ctx context.Context, last []statement) error {
	err := t.gate.shut(ctx)
	if errors.Is(err, errBusy) {
		dropPgx(t.conn)
		return err
	} else if err == nil {
		var batch pgx.Batch
		for _, s := range last {
			batch.Queue(s.sql, s.args...)
		}
		batch.Queue("commit")
		err = t.conn.SendBatch(ctx, &batch).Close()
	}
	t.release(ctx, err)
	return err
}

func (t *pgxTx) rollback(ctx context.Context) {
	if errors.Is(t.gate.shut(ctx), errBusy) || ctx.Err() != nil {
		dropPgx(t.conn)
	} else {
		t.release(ctx, nil)
	}
}

// release rolls back what is still open. The pool closes a connection on which that fails.
func (t *pgxTx) release(ctx context.Context, err error) {
	if t.conn.Conn().PgConn().TxStatus() != 'I' {
		_, _ = t.conn.Exec(ctx, "rollback")
	}
	releasePgx(t.conn, err)
}
