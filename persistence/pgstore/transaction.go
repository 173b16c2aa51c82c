package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// Tx returns the running call's transaction, which its first use begins. The store
// must come from [New].
//
// The transaction commits with the function's result or, inside a step or a phase,
// with that checkpoint. Any other end rolls it back: an error, a Final one too, a
// panic, an HTTP status of 400 or above. Call neither Commit, which is refused, nor
// Rollback, after which the call fails. Savepoints from tx.Begin work as usual.
//
// The steps of one call take turns at having a transaction. The function's own
// must come after its last step.
func Tx(ctx context.Context) (pgx.Tx, error) { return persistence.HandleFrom[pgx.Tx](ctx) }

// SQLTx is [Tx] for a store from [NewSQL]. Prepare statements on the transaction
// itself: its Stmt method refuses those of the DB.
func SQLTx(ctx context.Context) (*sql.Tx, error) { return persistence.HandleFrom[*sql.Tx](ctx) }

var isolationLevels = map[sql.IsolationLevel]pgx.TxIsoLevel{
	sql.LevelDefault:        "",
	sql.LevelReadCommitted:  pgx.ReadCommitted,
	sql.LevelRepeatableRead: pgx.RepeatableRead,
	sql.LevelSerializable:   pgx.Serializable,
}

// driverTx is a driver's open transaction. Both of its ends give the connection back.
type driverTx interface {
	handle() any
	// commit runs the statements and COMMIT.
	commit(ctx context.Context, last []statement) error
	rollback(context.Context)
}

// Begin implements [persistence.Beginner]. Functions call [Tx] or [SQLTx].
func (s *Store) Begin(ctx context.Context, held persistence.Record) (persistence.Transaction, error) {
	t := &transaction{store: s}
	if err := s.send(ctx, func() error { return take(ctx, s.seats()) }); err != nil {
		return nil, err
	}
	var isHeld bool
	lock := statement{s.sql["lock"], []any{held.Key, held.Revision}, func(from scanner) error { return from.Scan(&isHeld, &t.id) }}
	if err := s.send(ctx, func() (err error) {
		t.open, err = s.driver.begin(ctx, s.options.Isolation, s.silence, lock)
		return err
	}); err != nil {
		<-s.seats()
		return nil, err
	} else if isHeld {
		return t, nil
	}
	t.Rollback(ctx)
	stored, err := s.Get(ctx, held.Key)
	if err != nil {
		return nil, err
	}
	return nil, &persistence.RefusedError{Stored: stored}
}

// transaction implements [persistence.Transaction].
type transaction struct {
	store *Store
	open  driverTx
	id    string // the server's
}

func (t *transaction) Handle() any { return t.open.handle() }

func (t *transaction) Rollback(ctx context.Context) {
	t.open.rollback(ctx)
	<-t.store.seats()
}

func (t *transaction) Commit(ctx context.Context, records ...persistence.Record) error {
	writes := make([]statement, len(records))
	for i := range records {
		writes[i] = statement{sql: t.store.sql["finish"], args: values(&records[i], t.id)}
	}
	err := t.open.commit(ctx, writes)
	<-t.store.seats()
	switch {
	case errors.Is(err, errOwnRollback), errors.Is(err, errBusy):
	case hasCode(err, failedTransaction):
		err = fmt.Errorf("a statement failed and the function still returned a result: return its error, or put it in a savepoint: %w", err)
	case hasCode(err, notNullViolation) && strings.Contains(err.Error(), t.store.options.Table):
		// Its writes may be committed, so this is no plain rollback.
		return fault.Tag(errors.New("pgstore: the function ended its transaction by a statement of its own, which may have committed writes: remove that"),
			persistence.ErrRejected)
	case lostRace(err):
		err = fmt.Errorf("a concurrent transaction won: try again: %w", err)
	case hasCode(err, "23", "P0"):
		err = fmt.Errorf("a deferred constraint or trigger failed: %w", err)
	default:
		return t.store.explain(ctx, err)
	}
	return fault.Tag(fmt.Errorf("pgstore: %w", err), persistence.ErrRolledBack)
}
