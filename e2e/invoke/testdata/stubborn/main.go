// Stubborn charges a card and ignores its context, so only a kill stops it.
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
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

type result struct {
	ChargeID  string
	Attempt   int
	Uncertain bool
	Process   int
}

func charge(ctx context.Context, request provider.Request) (result, error) {
	attempt := idempotency.AttemptFrom(ctx)
	client := provider.Client{URL: os.Getenv("PROVIDER_URL")}
	charge, err := client.Charge(context.Background(), attempt.DownstreamKey("charge"), request)
	return result{charge.ID, attempt.Number, attempt.Uncertain, os.Getpid()}, err
}

func main() {
	cfg, err := config.LoadDefaultConfig(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	lambda.Start(idempotency.MustWrap(charge, idempotency.Config{
		Name:    "stubborn",
		Store:   dynamostore.New(dynamodb.NewFromConfig(cfg), os.Getenv("IDEMPOTENCY_TABLE"), nil),
		KeyPath: "paymentId",
	}))
}
