package pgbench

import (
	"context"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/persistence/pgstore"
)

// Ours starts this library.
func Ours(ctx context.Context, url string) (*Side, error) {
	s := &Side{table: "idempotency_records", key: "key", newKey: "'pay#' || encode(sha256(n::text::bytea), 'hex')"}
	if err := s.connect(ctx, url); err != nil {
		return nil, err
	}
	store := pgstore.New(s.pool, nil)
	s.calls = map[Work]func(context.Context, payment) (receipt, error){
		Plain: pay,
		Insert: func(ctx context.Context, p payment) (done receipt, err error) {
			tx, err := pgstore.Tx(ctx)
			if err == nil {
				done.Payment, err = p.ID, tx.QueryRow(ctx, insertSQL, p.ID, p.Amount).Scan(&done.Entry)
			}
			return done, err
		},
		Steps: func(ctx context.Context, p payment) (done receipt, err error) {
			for _, name := range stepNames {
				if done, err = idempotency.Step(ctx, name, func(ctx context.Context, _ string) (receipt, error) { return pay(ctx, p) }); err != nil {
					break
				}
			}
			return done, err
		},
	}
	for work, fn := range s.calls {
		s.calls[work] = idempotency.MustWrap(fn, idempotency.Config{Name: "pay", Store: store, KeyPath: "ID"}).Call
	}
	if err := store.CreateTable(ctx); err != nil {
		return nil, err
	}
	return s, s.call(ctx, Replay)
}
