package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/examples/provider"
)

type checkoutScene struct {
	*stage
	outbox string
}

func playCheckout(ctx context.Context, s *stage) error {
	outbox, err := rig.CreateTable(ctx, s.endpoint, "id")
	if err != nil {
		return err
	}
	function, err := s.function(ctx, "examples/checkout", "OUTBOX_TABLE="+outbox)
	if err != nil {
		return err
	}
	// A lease ends soon after the invocation's deadline, so this shortens the wait.
	hasty, sweeping := function, function
	hasty.Timeout, sweeping.Env = 2*time.Second, append([]string{"SWEEP_AFTER=1ms"}, function.Env...)
	var workers []*rig.Worker
	for _, f := range []rig.Function{hasty, sweeping, function} {
		started, err := s.start(ctx, f, 1)
		if err != nil {
			return err
		}
		workers = append(workers, started...)
	}
	c, doomed, sweeper, worker := checkoutScene{s, outbox}, workers[0], workers[1], workers[2]

	charged, resume := s.provider.StallNext()
	defer resume()
	go func() {
		select {
		case <-charged:
			doomed.Kill()
		case <-ctx.Done():
		}
	}()
	c.report(ctx, "killed just after charging", order(ctx, doomed, "o_1", "tok_visa"), "no answer", "held 1, charged 1, sent 0, events 0")

	var swept struct{ Finished int }
	for killed := time.Now(); swept.Finished == 0 && time.Since(killed) < time.Minute; time.Sleep(100 * time.Millisecond) {
		report, err := sweeper.Invoke(ctx, []byte("{}"))
		if err == nil {
			err = json.Unmarshal(report, &swept)
		}
		if err != nil {
			return err
		}
	}
	const done = "held 1, charged 1, sent 1, events 1"
	c.report(ctx, "the sweeper, lease over", fmt.Sprintf("finished %d", swept.Finished), "finished 1", done)
	_, requests := s.provider.Accepted(provider.Reservations)
	expect(s, "requests to reserve, a step that was stored", requests, 1)
	c.report(ctx, "the client, much later", order(ctx, worker, "o_1", "tok_visa"), "receipt ch_1 for 2500", done)
	c.report(ctx, "declined: stock is released", order(ctx, worker, "o_2", provider.DeclinedCard), "DeclinedError", done)
	return nil
}

// report prints an answer with all that the orders have caused so far.
func (c checkoutScene) report(ctx context.Context, action, answer, wantAnswer, wantEffects string) {
	count := func(service provider.Service) int {
		accepted, _ := c.provider.Accepted(service)
		return len(accepted)
	}
	rows, err := rig.DynamoDB(c.endpoint).Scan(ctx, &dynamodb.ScanInput{TableName: &c.outbox, ConsistentRead: new(true)})
	if err != nil {
		c.wrong = append(c.wrong, err)
		return
	}
	effects := fmt.Sprintf("held %d, charged %d, sent %d, events %d",
		count(provider.Reservations)-count(provider.Releases), len(c.provider.Charges()), count(provider.Shipments), rows.Count)
	expect(c.stage, action, answer+"; "+effects, wantAnswer+"; "+wantEffects)
	c.say(action, answer, effects)
}

func order(ctx context.Context, worker *rig.Worker, id, card string) string {
	return summarize(worker.Invoke(ctx, fmt.Appendf(nil, `{"orderId": %q, "sku": "teapot", "card": %q, "amount": 2500, "currency": "EUR"}`, id, card)))
}
