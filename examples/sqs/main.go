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
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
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

type putter interface {
	PutItem(context.Context, *dynamodb.PutItemInput, ...func(*dynamodb.Options)) (*dynamodb.PutItemOutput, error)
}

type warehouse struct {
	shipments string // a table, keyed by orderId
	rejected  string // a table, keyed by messageId; without it, bad orders end in the dead-letter queue
	db        putter
	provider  provider.Client
	log       *slog.Logger
}

func (w warehouse) ship(ctx context.Context, order Order) error {
	attempt := idempotency.AttemptFrom(ctx)
	w.log.InfoContext(ctx, "shipping", "key", attempt.Key, "attempt", attempt.Number, "uncertain", attempt.Uncertain)

	// After a crash this request is sent again, and its key keeps it one charge.
	charge, err := w.provider.Charge(ctx, attempt.DownstreamKey("charge"), order.Request)
	if declined, ok := errors.AsType[*provider.DeclinedError](err); ok {
		return idempotency.Final(declined) // No delivery tries the card again.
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

// reject keeps an order that can never ship, so that it does not hold up its group.
// A second delivery writes the same item again.
func (w warehouse) reject(ctx context.Context, failure batch.Failure) error {
	_, err := w.db.PutItem(ctx, &dynamodb.PutItemInput{TableName: &w.rejected, Item: map[string]types.AttributeValue{
		"messageId": &types.AttributeValueMemberS{Value: failure.ID},
		"cause":     &types.AttributeValueMemberS{Value: failure.Err.Error()},
		"record":    &types.AttributeValueMemberS{Value: string(failure.Record)},
	}})
	return err
}

func newHandler(store persistence.Store, w warehouse) (lambda.Handler, error) {
	config := batch.Config{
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
	}
	if w.rejected != "" {
		config.OnPermanent = w.reject
	}
	return batch.WrapNoResult(batch.SQSBody[Order], w.ship, config)
}

func main() {
	table, shipments, providerURL := os.Getenv("IDEMPOTENCY_TABLE"), os.Getenv("SHIPMENTS_TABLE"), os.Getenv("PROVIDER_URL")
	if table == "" || shipments == "" || providerURL == "" {
		log.Fatal("set IDEMPOTENCY_TABLE, SHIPMENTS_TABLE and PROVIDER_URL")
	}
	cfg, err := awsconfig.LoadDefaultConfig(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	db := dynamodb.NewFromConfig(cfg)
	store := dynamostore.New(db, table, nil)
	store.Warm(context.Background())
	handler, err := newHandler(store, warehouse{
		shipments: shipments,
		rejected:  os.Getenv("REJECTED_TABLE"),
		db:        db,
		provider:  provider.Client{URL: providerURL},
		log:       slog.New(slog.NewJSONHandler(os.Stdout, nil)),
	})
	if err != nil {
		log.Fatal(err)
	}
	lambda.Start(handler)
}
