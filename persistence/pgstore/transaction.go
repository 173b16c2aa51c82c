package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/lambdaonce/lambdaonce/persistence"
)

var isolationLevels = map[sql.IsolationLevel]pgx.TxIsoLevel{
	sql.LevelDefault:        "",
	sql.LevelReadCommitted:  pgx.ReadCommitted,
	sql.LevelRepeatableRead: pgx.RepeatableRead,
	sql.LevelSerializable:   pgx.Serializable,
}

var (
	errOwnCommit = errors.New("pgstore: this transaction commits with the result: remove the call to Commit")

	errOwnRollback = errors.New("the function called Rollback and then returned a result: " +
		"remove the call, deferred or not, and return an error to roll back")
	errBusy = errors.New("the function returned while a statement was running or its rows were open: close them first")
)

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
	var isHeld bool
	lock := statement{s.sql["lock"], []any{held.Key, held.Revision}, func(from scanner) error { return from.Scan(&isHeld, &t.id) }}
	if err := s.send(ctx, func() (err error) {
		t.open, err = s.driver.begin(ctx, s.options.Isolation, lock)
		return err
	}); err != nil {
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

func (t *transaction) Handle() any                  { return t.open.handle() }
func (t *transaction) Rollback(ctx context.Context) { t.open.rollback(ctx) }

func (t *transaction) Commit(ctx context.Context, records ...persistence.Record) error {
	writes := make([]statement, len(records))
	for i := range records {
		writes[i] = statement{sql: t.store.sql["finish"], args: values(&records[i], t.id)}
	}
	err := t.open.commit(ctx, writes)
	switch {
	case errors.Is(err, errOwnRollback), errors.Is(err, errBusy):
	case hasCode(err, failedTransaction):
		err = fmt.Errorf("a statement failed and the function still returned a result: return its error, or put it in a savepoint: %w", err)
	case hasCode(err, notNullViolation):
		// Its writes may be committed, so this is no plain rollback.
		return classified{errors.New("pgstore: the function ended its transaction with a COMMIT or ROLLBACK statement: remove that"),
			persistence.ErrRejected}
	case lostRace(err):
		err = fmt.Errorf("a concurrent transaction won: try again: %w", err)
	case hasCode(err, "23", "P0"):
		err = fmt.Errorf("a deferred constraint or trigger failed: %w", err)
	default:
		return t.store.explain(ctx, err)
	}
	return classified{fmt.Errorf("pgstore: %w", err), persistence.ErrRolledBack}
}
