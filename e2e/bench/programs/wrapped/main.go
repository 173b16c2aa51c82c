// Wrapped is the order function with this library.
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
	cfg, err := config.LoadDefaultConfig(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	store := dynamostore.New(dynamodb.NewFromConfig(cfg), os.Getenv("TABLE"), nil)
	lambda.Start(idempotency.MustWrap(workload.Confirm, idempotency.Config{Name: "confirm", Store: store, KeyPath: workload.KeyPath}))
}
