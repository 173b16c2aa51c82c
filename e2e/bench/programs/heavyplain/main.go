// Heavyplain serves the handler of package heavy that HANDLER names, with
// aws-lambda-go alone.
package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-lambda-go/lambda"

	"github.com/lambdaonce/lambdaonce/e2e/bench/heavy"
	"github.com/lambdaonce/lambdaonce/internal/testing/workload"
)

func main() {
	lambda.Start(map[string]any{
		"label":   heavy.Accept[heavy.Label],
		"order":   heavy.Accept[heavy.Event[workload.Order]],
		"map":     heavy.Accept[heavy.Event[map[string]int]],
		"floats":  heavy.Accept[heavy.Event[[]float64]],
		"lines":   heavy.Lines,
		"noise":   heavy.Noise,
		"sqs":     sqs,
		"kinesis": kinesis,
		"http":    serve,
	}[os.Getenv("HANDLER")])
}

func sqs(batch events.SQSEvent) (events.SQSEventResponse, error) {
	for _, record := range batch.Records {
		if err := json.Unmarshal([]byte(record.Body), new(workload.Order)); err != nil {
			return events.SQSEventResponse{}, err
		}
	}
	return events.SQSEventResponse{BatchItemFailures: []events.SQSBatchItemFailure{}}, nil
}

func kinesis(batch events.KinesisEvent) (events.KinesisEventResponse, error) {
	for _, record := range batch.Records {
		if _, err := heavy.Logs(record); err != nil {
			return events.KinesisEventResponse{}, err
		}
	}
	return events.KinesisEventResponse{BatchItemFailures: []events.KinesisBatchItemFailure{}}, nil
}

func serve(ctx context.Context, request events.APIGatewayV2HTTPRequest) (events.APIGatewayV2HTTPResponse, error) {
	var body io.Reader = strings.NewReader(request.Body)
	if request.IsBase64Encoded {
		body = base64.NewDecoder(base64.StdEncoding, body)
	}
	response, err := heavy.Serve(ctx, request.RawPath, body, request.Headers["content-encoding"] == "gzip")
	if err != nil {
		return events.APIGatewayV2HTTPResponse{}, err
	}
	text, err := json.Marshal(response)
	return events.APIGatewayV2HTTPResponse{StatusCode: http.StatusOK, Body: string(text)}, err
}
