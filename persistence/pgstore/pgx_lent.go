package pgstore

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

func through[T any](ctx context.Context, g *gate, run func() (T, error), statements ...string) (none T, err error) {
	leave, err := g.enter(ctx, statements...)
	if err != nil {
		return none, err
	}
	defer leave()
	return run()
}

// lentTx is the pgx.Tx that a function gets, or a savepoint in it.
type lentTx struct {
	pgx.Tx
	gate      *gate
	outermost bool
}

func (t *lentTx) Begin(ctx context.Context) (pgx.Tx, error) {
	savepoint, err := through(ctx, t.gate, func() (pgx.Tx, error) { return t.Tx.Begin(ctx) })
	if err != nil {
		return nil, err
	}
	return &lentTx{Tx: savepoint, gate: t.gate}, nil
}

func (t *lentTx) Commit(ctx context.Context) error {
	if t.outermost {
		return errOwnCommit
	}
	_, err := through(ctx, t.gate, func() (any, error) { return nil, t.Tx.Commit(ctx) })
	return err
}

// Rollback only dooms the outermost transaction, whose lock stands for the lease.
func (t *lentTx) Rollback(ctx context.Context) error {
	if t.outermost {
		t.gate.rolledBack.Store(true)
		return nil
	}
	_, err := through(ctx, t.gate, func() (any, error) { return nil, t.Tx.Rollback(ctx) })
	return err
}

func (t *lentTx) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, source pgx.CopyFromSource) (int64, error) {
	return through(ctx, t.gate, func() (int64, error) { return t.Tx.CopyFrom(ctx, table, columns, source) })
}

func (t *lentTx) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	return through(ctx, t.gate, func() (*pgconn.StatementDescription, error) { return t.Tx.Prepare(ctx, name, sql) }, sql)
}

func (t *lentTx) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return through(ctx, t.gate, func() (pgconn.CommandTag, error) { return t.Tx.Exec(ctx, sql, args...) }, sql)
}

func (t *lentTx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	leave, err := t.gate.enter(ctx, sql)
	if err != nil {
		return pgx.FailedBatchResults(&pgx.Batch{}, err).Query()
	}
	rows, err := t.Tx.Query(ctx, sql, args...)
	if err != nil {
		rows.Close()
		leave()
	}
	return lentRows{rows, leave}, err
}

func (t *lentTx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	leave, err := t.gate.enter(ctx, sql)
	if err != nil {
		return pgx.FailedBatchResults(&pgx.Batch{}, err).QueryRow()
	}
	return lentRow{t.Tx.QueryRow(ctx, sql, args...), leave}
}

func (t *lentTx) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	statements := make([]string, batch.Len())
	for i, queued := range batch.QueuedQueries {
		statements[i] = queued.SQL
	}
	leave, err := t.gate.enter(ctx, statements...)
	if err != nil {
		return pgx.FailedBatchResults(batch, err)
	}
	return lentBatch{t.Tx.SendBatch(ctx, batch), leave}
}

// Conn and LargeObjects lead past the gate, where a ping would collide with a statement.
func (t *lentTx) Conn() *pgx.Conn {
	t.gate.pulse.stop(context.Background())
	return t.Tx.Conn()
}

func (t *lentTx) LargeObjects() pgx.LargeObjects {
	t.gate.pulse.stop(context.Background())
	return t.Tx.LargeObjects()
}

type lentRows struct {
	pgx.Rows
	leave func()
}

func (r lentRows) Close() {
	r.Rows.Close()
	r.leave()
}

func (r lentRows) Next() bool {
	more := r.Rows.Next()
	if !more {
		r.leave()
	}
	return more
}

type lentRow struct {
	pgx.Row
	leave func()
}

func (r lentRow) Scan(into ...any) error {
	defer r.leave()
	return r.Row.Scan(into...)
}

type lentBatch struct {
	pgx.BatchResults
	leave func()
}

func (b lentBatch) Close() error {
	defer b.leave()
	return b.BatchResults.Close()
}
