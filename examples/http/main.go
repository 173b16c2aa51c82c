// Http is a payments API that honours Idempotency-Key. On Lambda it serves
// callers that IAM has verified. Anywhere else it serves the same handler from
// memory, with a fake provider:
//
//	go run ./examples/http
//	curl -i 127.0.0.1:8090/payments -H 'Idempotency-Key: k1' -d '{"card":"tok_visa","amount":4200,"currency":"EUR"}'
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"time"

	"github.com/aws/aws-lambda-go/lambda"

	"github.com/lambdaonce/lambdaonce/examples/provider"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

func main() {
	serve := serveLocally
	if os.Getenv("AWS_LAMBDA_RUNTIME_API") != "" {
		serve = serveOnLambda
	}
	if err := serve(); err != nil {
		log.Fatal(err)
	}
}

func serveOnLambda() error {
	table, providerURL := os.Getenv("IDEMPOTENCY_TABLE"), os.Getenv("PROVIDER_URL")
	if table == "" || providerURL == "" {
		return errors.New("set IDEMPOTENCY_TABLE and PROVIDER_URL")
	}
	store, err := dynamostore.Open(context.Background(), table, nil)
	if err != nil {
		return err
	}
	handler, err := newAPI(store, httpkey.IAMRole, provider.Client{URL: providerURL})
	if err != nil {
		return err
	}
	lambda.Start(httpkey.Lambda(handler))
	return nil
}

func serveLocally() error {
	address := flag.String("listen", "127.0.0.1:8090", "the address to serve on")
	flag.Parse()
	fake := httptest.NewServer(new(provider.Fake))
	defer fake.Close()
	handler, err := newAPI(memstore.New(), httpkey.SingleCaller, provider.Client{URL: fake.URL})
	if err != nil {
		return err
	}
	log.Printf("serving POST http://%s/payments", *address)
	return (&http.Server{Addr: *address, Handler: handler, ReadTimeout: 10 * time.Second}).ListenAndServe()
}
