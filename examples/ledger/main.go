// Ledger is a Lambda function that charges a card and keeps a ledger in DynamoDB.
// Wherever it crashes, a retry leaves one charge and one matching entry.
package main

import (
	"context"
	"log"
	"os"

	"github.com/aws/aws-lambda-go/lambda"

	"github.com/lambdaonce/lambdaonce/examples/provider"
	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/phases"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

func newHandler(store persistence.Store, l ledger) (lambda.Handler, error) {
	pay, err := phases.New(l.open, l.charge, l.lookUp, l.settle, phases.Config{Name: "charge"})
	if err != nil {
		return nil, err
	}
	return idempotency.Wrap(pay, idempotency.Config{
		Name:            "ledger",
		Store:           store,
		KeyPath:         "[userId, paymentId]",
		FingerprintPath: "[amount, currency, card]",
	})
}

func main() {
	table, ledgerTable, providerURL := os.Getenv("IDEMPOTENCY_TABLE"), os.Getenv("LEDGER_TABLE"), os.Getenv("PROVIDER_URL")
	if table == "" || ledgerTable == "" || providerURL == "" {
		log.Fatal("set IDEMPOTENCY_TABLE, LEDGER_TABLE and PROVIDER_URL")
	}
	store, err := dynamostore.Open(context.Background(), table, nil)
	if err != nil {
		log.Fatal(err)
	}
	handler, err := newHandler(store, ledger{table: ledgerTable, provider: provider.Client{URL: providerURL}})
	if err != nil {
		log.Fatal(err)
	}
	lambda.Start(handler)
}
