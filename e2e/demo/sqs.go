package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/examples/provider"
)

type sqsScene struct {
	*stage
	orders, deadLetters queue
	shipments           string
	reported            delivery
}

// delivery is what came of one batch.
type delivery struct{ acknowledged, failed, providerCalls, parcels int }

func playSQS(ctx context.Context, s *stage) error {
	q, err := newSQSScene(ctx, s)
	if err != nil {
		return err
	}
	function, err := s.function(ctx, "examples/sqs", "SHIPMENTS_TABLE="+q.shipments)
	if err != nil {
		return err
	}
	workers, err := s.start(ctx, function, 2)
	if err != nil {
		return err
	}

	poison := orderBody("o_4", provider.DeclinedCard)
	one, two, three := orderBody("o_1", "tok_visa"), orderBody("o_2", "tok_visa"), orderBody("o_3", "tok_visa")
	for _, body := range []string{one, two, one, poison, three, one, two} {
		if err := q.orders.send(ctx, body); err != nil {
			return err
		}
	}
	// Nothing is deleted the first time, as when a function's answer is lost.
	if _, err := q.deliver(ctx, workers[0], "3 orders, 3 copies, 1 poison", delivery{6, 1, 4, 3}); err != nil {
		return err
	}
	done, err := q.deliver(ctx, workers[1], "answer lost, all redelivered", delivery{6, 1, 0, 0})
	if err != nil {
		return err
	}
	if err := q.orders.delete(ctx, done); err != nil {
		return err
	}
	if _, err := q.deliver(ctx, workers[0], "the poison's last delivery", delivery{0, 1, 0, 0}); err != nil {
		return err
	}
	return q.checkTheEnd(ctx, poison, map[string]int{"o_1": 1, "o_2": 1, "o_3": 1})
}

func newSQSScene(ctx context.Context, s *stage) (q *sqsScene, err error) {
	q = &sqsScene{stage: s}
	if q.shipments, err = rig.CreateTable(ctx, s.endpoint, "orderId"); err != nil {
		return nil, err
	}
	if q.deadLetters, err = createQueue(ctx, s.endpoint, nil); err != nil {
		return nil, err
	}
	q.orders, err = createQueue(ctx, s.endpoint, map[string]string{
		"VisibilityTimeout": "1",
		"RedrivePolicy":     fmt.Sprintf(`{"deadLetterTargetArn": %q, "maxReceiveCount": 3}`, q.deadLetters.arn),
	})
	return q, err
}

func orderBody(id, card string) string {
	return fmt.Sprintf(`{"orderId": %q, "card": %q, "amount": 2500, "currency": "EUR"}`, id, card)
}

// deliver hands the next batch to the worker, and returns what it acknowledged.
func (q *sqsScene) deliver(ctx context.Context, worker *rig.Worker, action string, want delivery) ([]events.SQSMessage, error) {
	records, err := await(ctx, action, q.orders.receive)
	if err != nil {
		return nil, err
	}
	done, err := consume(ctx, worker, records)
	if err != nil {
		return nil, err
	}
	parcels, err := q.parcels(ctx)
	if err != nil {
		return nil, err
	}

	total := delivery{providerCalls: q.provider.Requests()}
	for _, n := range parcels {
		total.parcels += n
	}
	got := delivery{len(done), len(records) - len(done), total.providerCalls - q.reported.providerCalls, total.parcels - q.reported.parcels}
	q.reported = total
	expect(q.stage, action+": acknowledged, failed, provider calls and parcels", got, want)
	q.say(action, fmt.Sprintf("%d acknowledged, %d failed", got.acknowledged, got.failed),
		fmt.Sprintf("provider calls %d, parcels %d", got.providerCalls, got.parcels))
	return done, nil
}

func (q *sqsScene) checkTheEnd(ctx context.Context, poison string, want map[string]int) error {
	var left []events.SQSMessage
	dead, err := await(ctx, "the dead-letter queue", func(ctx context.Context) ([]events.SQSMessage, error) {
		// SQS moves a message when a receive finds that it has had its tries.
		more, err := q.orders.receive(ctx)
		if err != nil {
			return nil, err
		}
		left = append(left, more...)
		return q.deadLetters.receive(ctx)
	})
	if err != nil {
		return err
	}
	parcels, err := q.parcels(ctx)
	if err != nil {
		return err
	}
	expect(q.stage, "messages left in the queue", len(left), 0)
	expect(q.stage, "dead letters", len(dead), 1)
	expect(q.stage, "the dead letter", dead[0].Body, poison)
	expect(q.stage, "parcels by order", parcels, want)
	expect(q.stage, "charges", len(q.provider.Charges()), len(want))
	q.say("in the end", fmt.Sprintf("%d in the queue, %d dead letter", len(left), len(dead)),
		fmt.Sprintf("orders shipped %d, charges %d", len(parcels), len(q.provider.Charges())))
	return nil
}

// parcels reads the shipments table.
func (q *sqsScene) parcels(ctx context.Context) (map[string]int, error) {
	scanned, err := rig.DynamoDB(q.endpoint).Scan(ctx, &dynamodb.ScanInput{TableName: &q.shipments, ConsistentRead: new(true)})
	if err != nil {
		return nil, err
	}
	byOrder := map[string]int{}
	for _, item := range scanned.Items {
		order := item["orderId"].(*types.AttributeValueMemberS).Value
		if byOrder[order], err = strconv.Atoi(item["parcels"].(*types.AttributeValueMemberN).Value); err != nil {
			return nil, err
		}
	}
	return byOrder, nil
}

// await polls until there are messages.
func await(ctx context.Context, what string, receive func(context.Context) ([]events.SQSMessage, error)) ([]events.SQSMessage, error) {
	for began := time.Now(); time.Since(began) < 30*time.Second; time.Sleep(50 * time.Millisecond) {
		if records, err := receive(ctx); err != nil || len(records) > 0 {
			return records, err
		}
	}
	return nil, fmt.Errorf("%s: no message came", what)
}
