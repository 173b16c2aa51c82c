// Sqs is a Lambda function that takes orders from a standard or FIFO queue. It
// charges for each and ships it once, however often it is sent or delivered.
package main

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"os"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaonce/lambdaonce/examples/provider"
	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/batch"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

// Order is the body of a message.
type Order struct {
	OrderID string `json:"orderId"`
	provider.Request
}

type warehouse struct {
	shipments string // a table, keyed by orderId
	provider  provider.Client
	log       *slog.Logger
}

func (w warehouse) ship(ctx context.Context, order Order) error {
	attempt := idempotency.AttemptFrom(ctx)
	w.log.InfoContext(ctx, "shipping", "key", attempt.Key, "attempt", attempt.Number, "uncertain", attempt.Uncertain)

	// After a crash this request is sent again, and its key keeps it one charge.
	charge, err := w.provider.Charge(ctx, attempt.DownstreamKey("charge"), order.Request)
	if declined, ok := errors.AsType[*provider.DeclinedError](err); ok {
		return idempotency.Final(declined) // It goes to the dead-letter queue without another try at the card.
	}
	if err != nil {
		return err // The next delivery runs again.
	}

	// This write commits with the record of the order, so it happens exactly once.
	return idempotency.Attach(ctx, types.TransactWriteItem{Update: &types.Update{
		TableName:        &w.shipments,
		Key:              map[string]types.AttributeValue{"orderId": &types.AttributeValueMemberS{Value: order.OrderID}},
		UpdateExpression: new("SET chargeId = :charge ADD parcels :one"),
		ExpressionAttributeValues: map[string]types.AttributeValue{
			":charge": &types.AttributeValueMemberS{Value: charge.ID},
			":one":    &types.AttributeValueMemberN{Value: "1"},
		},
	}})
}

func newHandler(store persistence.Store, w warehouse) (lambda.Handler, error) {
	return batch.WrapNoResult(batch.SQSBody[Order], w.ship, batch.Config{
		Config: idempotency.Config{
			Name:  "ship",
			Store: store,
			// Unlike messageId, the order's ID survives a second send and a redrive.
			KeyPath:         "powertools_json(body).orderId",
			FingerprintPath: "powertools_json(body).[amount, currency, card]",
			Logger:          w.log,
		},
		Concurrency:             10,
		ReportBatchItemFailures: true, // The event source mappings in template.yaml have it too.
	})
}

func main() {
	table, shipments, providerURL := os.Getenv("IDEMPOTENCY_TABLE"), os.Getenv("SHIPMENTS_TABLE"), os.Getenv("PROVIDER_URL")
	if table == "" || shipments == "" || providerURL == "" {
		log.Fatal("set IDEMPOTENCY_TABLE, SHIPMENTS_TABLE and PROVIDER_URL")
	}
	store, err := dynamostore.Open(context.Background(), table, nil)
	if err != nil {
		log.Fatal(err)
	}
	handler, err := newHandler(store, warehouse{
		shipments: shipments,
		provider:  provider.Client{URL: providerURL},
		log:       slog.New(slog.NewJSONHandler(os.Stdout, nil)),
	})
	if err != nil {
		log.Fatal(err)
	}
	lambda.Start(handler)
}
