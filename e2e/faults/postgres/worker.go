package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"log"
	"log/slog"
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/persistence/pgstore"
)

const (
	workerVariable, urlVariable = "LAMBDAONCE_WORKER", "LAMBDAONCE_WORKER_URL"

	ledgerSQL = `
		-- Nothing here stops a second row for a message.
		CREATE TABLE ledger (id bigint GENERATED ALWAYS AS IDENTITY, message int NOT NULL);
		CREATE TABLE accounts AS SELECT id, 0::bigint AS balance FROM generate_series(0, 15) AS id;
		ALTER TABLE accounts ADD PRIMARY KEY (id)`

	// The shared accounts make the stricter isolation levels fail transactions.
	postSQL = `
		WITH credit AS (UPDATE accounts SET balance = balance + $1::int WHERE id = $1::int % 16)
		INSERT INTO ledger (message) VALUES ($1) RETURNING id`
)

var levels = []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable}

// answer is a worker's reply to a message: the ID of its row, or why there is none.
type answer struct {
	Row     int64
	Failure string
}

// serveIfWorker answers each message on standard input, and exits at its end.
func serveIfWorker() {
	number, err := strconv.Atoi(os.Getenv(workerVariable))
	if err != nil {
		return
	}
	post, err := newWorker(number, os.Getenv(urlVariable))
	if err != nil {
		log.Fatal(err)
	}
	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for message := 0; in.Decode(&message) == nil; {
		row, err := post.Call(context.Background(), message)
		_ = out.Encode(answer{row, describe(err)})
	}
	os.Exit(0)
}

// newWorker has one connection. Its number chooses the driver and the isolation level.
func newWorker(number int, url string) (*idempotency.Func[int, int64], error) {
	store, insert, err := connect(number%2 == 0, url, &pgstore.Options{Isolation: levels[number%len(levels)]})
	if err != nil {
		return nil, err
	}
	post := func(ctx context.Context, message int) (int64, error) {
		defer time.Sleep(rand.N(4 * time.Millisecond)) // Kills must find transactions open.
		return insert(ctx, message)
	}
	return idempotency.Wrap(func(ctx context.Context, message int) (int64, error) {
		if message%3 != 0 {
			return post(ctx, message)
		}
		return idempotency.Step(ctx, "post", func(ctx context.Context, _ string) (int64, error) { return post(ctx, message) })
	}, idempotency.Config{Name: "post", Store: store, Lease: time.Second, Logger: slog.New(slog.DiscardHandler)})
}

func connect(withPgx bool, url string, options *pgstore.Options) (*pgstore.Store, func(context.Context, int) (int64, error), error) {
	if withPgx {
		pool, err := pgxpool.New(context.Background(), url+"&pool_max_conns=1")
		return pgstore.New(pool, options), func(ctx context.Context, message int) (row int64, err error) {
			tx, err := pgstore.Tx(ctx)
			if err == nil {
				err = tx.QueryRow(ctx, postSQL, message).Scan(&row)
			}
			return row, err
		}, err
	}
	db, err := sql.Open("pgx", url)
	if err == nil {
		db.SetMaxOpenConns(1)
	}
	return pgstore.NewSQL(db, options), func(ctx context.Context, message int) (row int64, err error) {
		tx, err := pgstore.SQLTx(ctx)
		if err == nil {
			err = tx.QueryRowContext(ctx, postSQL, message).Scan(&row)
		}
		return row, err
	}, err
}

func describe(err error) string {
	coded, _ := errors.AsType[interface {
		error
		SQLState() string
	}](err)
	switch {
	case err == nil:
		return ""
	case errors.Is(err, idempotency.ErrInProgress):
		return "deliveries met a running attempt"
	case coded != nil && coded.SQLState() == "40001":
		return "deliveries had a serialization failure"
	}
	return "deliveries lost their connection or their lease"
}
