// Relay is a Lambda function on the stream of the checkout's outbox table. It
// publishes each new row's event.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"

	"github.com/lambdaonce/lambdaonce/examples/provider"
	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/batch"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

func newHandler(store persistence.Store, feed provider.Client) (lambda.Handler, error) {
	return batch.DynamoDB(func(ctx context.Context, record events.DynamoDBEventRecord) error {
		if record.EventName != string(events.DynamoDBOperationTypeInsert) {
			return nil // The row has expired.
		}
		// After a crash the event is sent again, and the row's ID keeps it one event.
		row := record.Change.NewImage
		_, err := feed.Post(ctx, provider.Events, row["id"].String(), json.RawMessage(row["event"].String()))
		return err
	}, batch.Config{
		Config:                  idempotency.Config{Name: "relay", Store: store},
		Concurrency:             10,
		ReportBatchItemFailures: true, // The event source mapping in template.yaml has it too.
	})
}

func main() {
	table, providerURL := os.Getenv("IDEMPOTENCY_TABLE"), os.Getenv("PROVIDER_URL")
	if table == "" || providerURL == "" {
		log.Fatal("set IDEMPOTENCY_TABLE and PROVIDER_URL")
	}
	store, err := dynamostore.Open(context.Background(), table, nil)
	if err != nil {
		log.Fatal(err)
	}
	handler, err := newHandler(store, provider.Client{URL: providerURL})
	if err != nil {
		log.Fatal(err)
	}
	lambda.Start(handler)
}
