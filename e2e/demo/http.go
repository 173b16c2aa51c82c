package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
)

func playHTTP(ctx context.Context, s *stage) error {
	function, err := s.function(ctx, "examples/http")
	if err != nil {
		return err
	}
	workers, err := s.start(ctx, function, 2)
	if err != nil {
		return err
	}
	p := &paymentScene{stage: s}

	charged, resume := s.provider.StallNext()
	defer resume()
	first := make(chan string, 1)
	go func() { first <- post(ctx, workers[0], "http") }()
	select {
	case <-charged:
	case answer := <-first:
		return fmt.Errorf("the function answered before it reached the provider: %s", answer)
	}
	duplicate := post(ctx, workers[1], "http-retry")
	resume()

	p.report("POST with Idempotency-Key", <-first, "201 ch_1", providerWork{1, 1})
	p.report("duplicate while it runs", duplicate, "409 in_progress, Retry-After: 1", providerWork{})
	p.report("retry on another process", post(ctx, workers[1], "http-retry"), "201 ch_1, Idempotent-Replayed: true", providerWork{})
	p.report("same key, another amount", post(ctx, workers[1], "http-changed-amount"), "422 key_reused", providerWork{})
	return nil
}

// post sends a Function URL's event from testdata/events, and sums up the response.
func post(ctx context.Context, worker *rig.Worker, name string) string {
	event, err := rig.ReadFile("testdata/events/" + name + ".json")
	if err != nil {
		return err.Error()
	}
	result, err := worker.Invoke(ctx, event)
	if err != nil {
		return err.Error()
	}
	var response events.LambdaFunctionURLResponse
	var body struct{ ChargeID, Code string }
	if json.Unmarshal(result, &response) != nil || json.Unmarshal([]byte(response.Body), &body) != nil {
		return string(result)
	}
	summary := []string{fmt.Sprint(response.StatusCode, " ", body.ChargeID, body.Code)}
	for _, name := range []string{"Retry-After", "Idempotent-Replayed"} {
		if value, ok := response.Headers[name]; ok {
			summary = append(summary, name+": "+value)
		}
	}
	return strings.Join(summary, ", ")
}
