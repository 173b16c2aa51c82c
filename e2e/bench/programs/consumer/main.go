// Consumer is the order function behind an SQS queue.
package main

import (
	"context"
	"log"
	"os"
	"strconv"
	"time"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/batch"
	"github.com/lambdaonce/lambdaonce/internal/testing/workload"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

func main() {
	cfg, err := config.LoadDefaultConfig(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	store := dynamostore.New(dynamodb.NewFromConfig(cfg), os.Getenv("TABLE"), nil)
	// A variable that is not set counts as 0.
	concurrency, _ := strconv.Atoi(os.Getenv("CONCURRENCY"))
	work, _ := strconv.Atoi(os.Getenv("WORK_MS"))
	confirm := func(ctx context.Context, order workload.Order) (workload.Receipt, error) {
		time.Sleep(time.Duration(work) * time.Millisecond)
		return workload.Confirm(ctx, order)
	}
	handler, err := batch.Wrap(batch.SQSBody[workload.Order], confirm, batch.Config{
		Config:                  idempotency.Config{Name: "confirm", Store: store, KeyPath: "powertools_json(body)." + workload.KeyPath},
		Concurrency:             concurrency,
		ReportBatchItemFailures: true,
	})
	if err != nil {
		log.Fatal(err)
	}
	lambda.Start(handler)
}
