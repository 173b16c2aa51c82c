// Heavy serves the handler of package heavy that HANDLER names, with this
// library. KEY_PATH is its Config.KeyPath.
package main

import (
	"context"
	"encoding/json"
	"log"
	"net/http"
	"os"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"

	"github.com/lambdaonce/lambdaonce/e2e/bench/heavy"
	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/batch"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/internal/testing/workload"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

func main() {
	store, err := dynamostore.Open(context.Background(), os.Getenv("TABLE"), nil)
	if err != nil {
		log.Fatal(err)
	}
	handler, err := wrap(os.Getenv("HANDLER"), idempotency.Config{Name: "heavy", Store: store, KeyPath: os.Getenv("KEY_PATH")})
	if err != nil {
		log.Fatal(err)
	}
	lambda.Start(handler)
}

func wrap(name string, config idempotency.Config) (lambda.Handler, error) {
	batches := batch.Config{Config: config, Concurrency: 10, ReportBatchItemFailures: true}
	switch name {
	case "label":
		return idempotency.Wrap(heavy.Accept[heavy.Label], config)
	case "order":
		return idempotency.Wrap(heavy.Accept[heavy.Event[workload.Order]], config)
	case "map":
		return idempotency.Wrap(heavy.Accept[heavy.Event[map[string]int]], config)
	case "floats":
		return idempotency.Wrap(heavy.Accept[heavy.Event[[]float64]], config)
	case "lines":
		return idempotency.Wrap(heavy.Lines, config)
	case "noise":
		return idempotency.Wrap(heavy.Noise, config)
	case "sqs":
		return batch.Wrap(batch.SQSBody[workload.Order], heavy.Accept[workload.Order], batches)
	case "kinesis":
		return batch.Wrap(heavy.Logs, heavy.Accept[events.CloudwatchLogsData], batches)
	}
	once, err := httpkey.Middleware(httpkey.Config{Name: config.Name, Store: config.Store, Scope: httpkey.SingleCaller})
	if err != nil {
		return nil, err
	}
	return httpkey.Lambda(once(http.HandlerFunc(serve))), nil
}

func serve(w http.ResponseWriter, r *http.Request) {
	response, err := heavy.Serve(r.Context(), r.URL.Path, r.Body, r.Header.Get("Content-Encoding") == "gzip")
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(response) // It writes to memory.
}
