// Crowd is a Lambda function that charges for 200 messages of a batch at once,
// which is more than the table of the overload scene can take.
package main

import (
	"context"
	"log"
	"os"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/lambdaonce/lambdaonce/examples/provider"
	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/batch"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

func charge(ctx context.Context, request provider.Request) (provider.Charge, error) {
	return provider.Client{URL: os.Getenv("PROVIDER_URL")}.Charge(ctx, idempotency.AttemptFrom(ctx).DownstreamKey("charge"), request)
}

func main() {
	cfg, err := config.LoadDefaultConfig(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	store := dynamostore.New(dynamodb.NewFromConfig(cfg), os.Getenv("IDEMPOTENCY_TABLE"), nil)
	lambda.Start(idempotency.Must(batch.Wrap(batch.SQSBody[provider.Request], charge, batch.Config{
		Config:      idempotency.Config{Name: "crowd", Store: store, KeyPath: "powertools_json(body).orderId"},
		Concurrency: 200, ReportBatchItemFailures: true,
	})))
}
