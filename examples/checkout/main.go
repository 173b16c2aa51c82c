// Checkout is a Lambda function that reserves stock, charges a card and ships.
// With SWEEP_AFTER set to a duration, the same program is the sweeper that
// finishes the orders that nobody retries.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/aws/aws-lambda-go/lambda"

	"github.com/lambdaonce/lambdaonce/examples/provider"
	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/emf"
	"github.com/lambdaonce/lambdaonce/idempotency/sweep"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

func newOrders(store persistence.Store, s shop) *idempotency.Func[Order, Receipt] {
	return idempotency.MustWrap(s.checkout, idempotency.Config{
		Name:            "checkout",
		Store:           store,
		KeyPath:         "orderId",
		FingerprintPath: "[sku, amount, currency, card]",
		Resumable:       true,
	})
}

func newSweeper(orders sweep.Function, after string) (*sweep.Sweeper, error) {
	rest, err := time.ParseDuration(after)
	if err != nil {
		return nil, fmt.Errorf("SWEEP_AFTER: %w", err)
	}
	metrics, err := emf.Sweeps(emf.Config{}) // The template's alarms watch these.
	if err != nil {
		return nil, err
	}
	return sweep.New(sweep.Config{After: rest, Observer: metrics}, orders)
}

func main() {
	table, outbox, providerURL := os.Getenv("IDEMPOTENCY_TABLE"), os.Getenv("OUTBOX_TABLE"), os.Getenv("PROVIDER_URL")
	if table == "" || outbox == "" || providerURL == "" {
		log.Fatal("set IDEMPOTENCY_TABLE, OUTBOX_TABLE and PROVIDER_URL")
	}
	store, err := dynamostore.Open(context.Background(), table, nil)
	if err != nil {
		log.Fatal(err)
	}
	orders := newOrders(store, shop{outbox: outbox, provider: provider.Client{URL: providerURL}})

	var handler lambda.Handler = orders
	if after := os.Getenv("SWEEP_AFTER"); after != "" {
		if handler, err = newSweeper(orders, after); err != nil {
			log.Fatal(err)
		}
	}
	lambda.Start(handler)
}
