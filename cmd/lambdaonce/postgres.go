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

// postgres holds the flags that lead to a PostgreSQL table.
type postgres struct {
	inv         *invocation
	table       *table
	url, schema string
}

func newPostgres(inv *invocation, t *table) *postgres {
	p := &postgres{inv: inv, table: t}
	flags := inv.group(`PostgreSQL, where --table defaults to "idempotency_records"`)
	flags.StringVar(&p.url, "postgres", "", "a postgres:// `URL`; what it leaves out comes from $PGHOST, $PGPASSWORD and the like")
	flags.StringVar(&p.schema, "schema", "public", "the `name` of the table's schema")
	return p
}

// chosen reports whether the store is PostgreSQL.
func (p *postgres) chosen() (bool, error) {
	return p.inv.given("postgres") != "", cmp.Or(
		p.inv.require("postgres", "schema"),
		p.inv.exclude("postgres", "redis", "region", "profile", "endpoint-url", "add-index", "key-attr", "sort-key-attr", "sort-key-value",
			"static-partition-value", "status-attr", "expiry-attr", "lease-attr", "fingerprint-attr", "data-attr"),
	)
}

// use calls do with the store, within the time limit.
func (p *postgres) use(do func(context.Context, *pgstore.Store) error) error {
	config, err := pgxpool.ParseConfig(p.url)
	if err != nil {
		// pgx cannot find the password in every malformed URL that it quotes.
		return exitUsage.errorf("--postgres or a PG variable cannot be read: give postgres://USER@HOST:PORT/DATABASE, " +
			"percent-encoded, or just postgres:// with $PGHOST and the like, and check any sslmode and certificate files")
	}
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec // It works behind any pooler.
	ctx, cancel := p.table.context()
	defer cancel()
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return exitUsage.errorf("--postgres: %w", err)
	}
	defer pool.Close()
	p.table.name = cmp.Or(p.table.name, os.Getenv("IDEMPOTENCY_TABLE"), "idempotency_records")
	store := pgstore.New(pool, &pgstore.Options{Schema: p.schema, Table: p.table.name})
	if err := store.Validate(); err != nil {
		return exitUsage.fromLibrary(err)
	}
	return do(ctx, store)
}

type deletion struct {
	Deleted int `json:"deleted"`
}

func (d deletion) print(p *printer) { p.line(fmt.Sprintf("Expired rows deleted: %d.", d.Deleted)) }

func deleteExpiredCommand(inv *invocation) func() (report, error) {
	t := new(table)
	flags := inv.group("The table")
	flags.StringVar(&t.name, "table", "", "its `name` (default $IDEMPOTENCY_TABLE)")
	flags.DurationVar(&t.timeout, "timeout", time.Minute, "when to stop; what is deleted by then stays deleted")
	p := newPostgres(inv, t)
	return func() (done report, err error) {
		if inv.given("postgres") == "" {
			return nil, exitUsage.errorf("delete-expired needs --postgres: the other stores delete expired records by themselves")
		}
		err = p.use(func(ctx context.Context, store *pgstore.Store) error {
			deleted, err := store.DeleteExpired(ctx)
			if err == nil || deleted > 0 {
				done = deletion{deleted}
			}
			return exitFailed.fromLibrary(err)
		})
		return done, err
	}
}
