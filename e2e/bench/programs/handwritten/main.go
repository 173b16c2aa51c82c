// Handwritten is the order function without this library.
package main

import (
	"context"
	"log"
	"os"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/jmespath/go-jmespath"

	"github.com/lambdaonce/lambdaonce/e2e/bench/byhand"
	"github.com/lambdaonce/lambdaonce/internal/testing/workload"
)

func main() {
	cfg, err := config.LoadDefaultConfig(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	lambda.Start(byhand.Handler{
		Client: dynamodb.NewFromConfig(cfg), Table: os.Getenv("TABLE"), Path: jmespath.MustCompile(workload.KeyPath),
	})
}
