// Postgres is an API that moves money between two accounts, once for each
// Idempotency-Key. It trusts its callers with every account. On Lambda it serves
// those that IAM has verified, and anywhere else it listens on loopback:
//
//	docker compose up -d postgres
//	DATABASE_URL=postgres://postgres:postgres@127.0.0.1/postgres go run ./examples/postgres
//	curl -i 127.0.0.1:8091/transfers -H 'Idempotency-Key: k1' -d '{"from":"alice","to":"bob","amount":4200}'
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/persistence/pgstore"
)

//go:embed bank.sql
var bankSQL string

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	address := flag.String("listen", "127.0.0.1:8091", "the address to serve on")
	flag.Parse()
	url := os.Getenv("DATABASE_URL")
	if url == "" {
		return errors.New("set DATABASE_URL")
	}
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()
	store := pgstore.New(pool, nil)

	if os.Getenv("AWS_LAMBDA_RUNTIME_API") != "" { // There, your migrations make the tables.
		handler, err := newAPI(store, httpkey.IAMRole)
		if err == nil {
			lambda.Start(httpkey.Lambda(handler))
		}
		return err
	}

	if err := store.CreateTable(ctx); err != nil {
		return err
	}
	if _, err := pool.Exec(ctx, bankSQL); err != nil {
		return err
	}
	handler, err := newAPI(store, httpkey.SingleCaller)
	if err != nil {
		return err
	}
	log.Printf("serving POST http://%s/transfers", *address)
	return (&http.Server{Addr: *address, Handler: handler, ReadTimeout: 10 * time.Second}).ListenAndServe()
}
