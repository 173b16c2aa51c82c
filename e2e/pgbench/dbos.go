package pgbench

import (
	"context"
	"log/slog"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
)

// DBOS starts the peer. Its ledger is in its system database, which is its quickest set-up.
func DBOS(ctx context.Context, url string) (*Side, error) {
	s := &Side{table: "dbos.workflow_status", key: "workflow_uuid", newKey: "upper(md5(n::text))"}
	if err := s.connect(ctx, url); err != nil {
		return nil, err
	}
	runtime, err := dbos.NewContext(ctx, dbos.Config{AppName: "bench", SystemDBPool: s.pool, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	s.stop = func() { _ = dbos.Shutdown(runtime, 5*time.Second) }
	ledger, err := dbos.NewDataSource(runtime, s.pool)
	if err != nil {
		return nil, err
	}
	s.calls = map[Work]func(context.Context, payment) (receipt, error){}
	for work, workflow := range map[Work]dbos.Workflow[payment, receipt]{
		Plain: func(ctx dbos.Context, p payment) (receipt, error) { return pay(ctx, p) },
		Insert: func(ctx dbos.Context, p payment) (receipt, error) {
			return dbos.RunAsTransaction(ctx, ledger, func(ctx context.Context, tx dbos.Tx) (done receipt, err error) {
				done.Payment, err = p.ID, tx.QueryRow(ctx, insertSQL, p.ID, p.Amount).Scan(&done.Entry)
				return done, err
			})
		},
		Steps: func(ctx dbos.Context, p payment) (done receipt, err error) {
			for _, name := range stepNames {
				if done, err = dbos.RunAsStep(ctx, func(ctx context.Context) (receipt, error) { return pay(ctx, p) }, dbos.WithStepName(name)); err != nil {
					break
				}
			}
			return done, err
		},
	} {
		dbos.RegisterWorkflow(runtime, workflow)
		s.calls[work] = func(_ context.Context, p payment) (receipt, error) {
			handle, err := dbos.RunWorkflow(runtime, workflow, p, dbos.WithWorkflowID(p.ID))
			if err != nil {
				return receipt{}, err
			}
			return handle.GetResult()
		}
	}
	if err := dbos.Launch(runtime); err != nil {
		return nil, err
	}
	return s, s.call(ctx, Replay)
}
