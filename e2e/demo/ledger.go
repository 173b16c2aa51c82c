package main

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/examples/provider"
)

type ledgerScene struct {
	paymentScene
	table string
}

func playLedger(ctx context.Context, s *stage) error {
	table, err := rig.CreateTable(ctx, s.endpoint, "userId", "entry")
	if err != nil {
		return err
	}
	function, err := s.function(ctx, "examples/ledger", "LEDGER_TABLE="+table)
	if err != nil {
		return err
	}
	// A lease ends soon after the invocation's deadline, so this shortens the wait.
	hasty := function
	hasty.Timeout = 2 * time.Second
	doomed, err := s.start(ctx, hasty, 1)
	if err != nil {
		return err
	}
	workers, err := s.start(ctx, function, 1)
	if err != nil {
		return err
	}
	l := &ledgerScene{paymentScene{stage: s}, table}
	attempt := func(worker *rig.Worker) string { return pay(ctx, worker, "pay_1", "tok_visa", 2500) }

	charged, resume := s.provider.StallNext()
	defer resume()
	go func() {
		select {
		case <-charged:
			doomed[0].Kill()
		case <-ctx.Done():
		}
	}()
	l.book(ctx, "killed just after charging", attempt(doomed[0]), "no answer; entry pending", providerWork{1, 1})

	killed, answer := time.Now(), inProgress
	for answer == inProgress && time.Since(killed) < time.Minute {
		time.Sleep(100 * time.Millisecond)
		answer = attempt(workers[0])
	}
	l.book(ctx, "retry asks the provider", answer, "receipt ch_1 for 2500; entry paid", providerWork{})
	l.book(ctx, "declined card", pay(ctx, workers[0], "pay_2", provider.DeclinedCard, 500),
		"DeclinedError; entry declined", providerWork{1, 0})

	balance := l.read(ctx, "balance#EUR", "amount")
	expect(s, "the balance", balance, "2500")
	s.say("the ledger", "balance "+balance+" EUR", fmt.Sprintf("charges in all %d", len(s.provider.Charges())))
	return nil
}

// book reports an answer with the status of the latest payment's entry.
func (l *ledgerScene) book(ctx context.Context, action, answer, want string, work providerWork) {
	l.report(action, answer+"; entry "+l.read(ctx, "payment#", "status"), want, work)
}

// read returns an attribute of the last ledger item whose name has the prefix.
func (l *ledgerScene) read(ctx context.Context, prefix, attribute string) string {
	found, err := rig.DynamoDB(l.endpoint).Query(ctx, &dynamodb.QueryInput{
		TableName: &l.table, ConsistentRead: new(true),
		KeyConditionExpression: new("userId = :user AND begins_with(entry, :prefix)"),
		ExpressionAttributeValues: map[string]types.AttributeValue{
			":user": &types.AttributeValueMemberS{Value: "u_1"}, ":prefix": &types.AttributeValueMemberS{Value: prefix},
		},
	})
	if err != nil {
		return err.Error()
	}
	if len(found.Items) > 0 {
		switch value := found.Items[len(found.Items)-1][attribute].(type) {
		case *types.AttributeValueMemberS:
			return value.Value
		case *types.AttributeValueMemberN:
			return value.Value
		}
	}
	return "missing"
}
