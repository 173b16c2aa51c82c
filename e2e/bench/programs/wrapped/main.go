// Wrapped is the order function with this library. WARM=no leaves connecting to
// the first invocation.
package main

import (
	"context"
	"log"
	"os"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/internal/testing/workload"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

func main() {
	store, err := open(context.Background(), os.Getenv("TABLE"))
	if err != nil {
		log.Fatal(err)
	}
	lambda.Start(idempotency.MustWrap(workload.Confirm, idempotency.Config{Name: "confirm", Store: store, KeyPath: workload.KeyPath}))
}

func open(ctx context.Context, table string) (*dynamostore.Store, error) {
	if os.Getenv("WARM") != "no" {
		return dynamostore.Open(ctx, table, nil)
	}
	cfg, err := config.LoadDefaultConfig(ctx)
	return dynamostore.New(dynamodb.NewFromConfig(cfg), table, nil), err
}
