package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lambdaonce/lambdaonce/persistence/pgstore"
)

func (l *location) declarePostgres() {
	flags := l.group(`PostgreSQL, where --table defaults to "idempotency_records"`)
	flags.StringVar(&l.postgresURL, "postgres", "", "a postgres:// `URL`; what it leaves out comes from $PGHOST, $PGPASSWORD and the like")
	flags.StringVar(&l.schema, "schema", "public", "the `name` of the table's schema")
}

func (l *location) checkPostgresFlags() error {
	return cmp.Or(
		l.require("postgres", "schema"),
		l.exclude("postgres", "redis", "region", "profile", "endpoint-url", "add-index", "key-attr", "sort-key-attr", "sort-key-value",
			"static-partition-value", "status-attr", "expiry-attr", "lease-attr", "fingerprint-attr", "data-attr"),
	)
}

func (l *location) openPostgres(ctx context.Context) (*pgstore.Store, error) {
	config, err := pgxpool.ParseConfig(l.postgresURL)
	if err != nil {
		// pgx cannot find the password in every malformed URL that it quotes.
		return nil, exitUsage.errorf("--postgres or a PG variable cannot be read: give postgres://USER@HOST:PORT/DATABASE, " +
			"percent-encoded, or just postgres:// with $PGHOST and the like, and check any sslmode and certificate files")
	}
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec // It works behind any pooler.
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, exitUsage.errorf("--postgres: %w", err)
	}
	l.atEnd = append(l.atEnd, pool.Close)
	l.table = cmp.Or(l.table, os.Getenv("IDEMPOTENCY_TABLE"), "idempotency_records")
	store := pgstore.New(pool, &pgstore.Options{Schema: l.schema, Table: l.table})
	return store, exitUsage.fromLibrary(store.Validate())
}

type deletion struct {
	Deleted int `json:"deleted"`
}

func (d deletion) print(p *printer) { p.line(fmt.Sprintf("Expired rows deleted: %d.", d.Deleted)) }

func deleteExpiredCommand(inv *invocation) func() (report, error) {
	l := &location{invocation: inv}
	flags := inv.group("The table")
	flags.StringVar(&l.table, "table", "", "its `name` (default $IDEMPOTENCY_TABLE)")
	flags.DurationVar(&l.timeout, "timeout", time.Minute, "when to stop; what is deleted by then stays deleted")
	l.declarePostgres()
	return func() (report, error) {
		if inv.given("postgres") == "" {
			return nil, exitUsage.errorf("delete-expired needs --postgres: the other stores delete expired records by themselves")
		}
		ctx := l.start()
		store, err := l.openPostgres(ctx)
		if err != nil {
			return nil, err
		}
		deleted, err := store.DeleteExpired(ctx)
		if err != nil && deleted == 0 {
			return nil, err
		}
		return deletion{deleted}, err
	}
}
