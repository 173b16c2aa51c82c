package batch_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/batch"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

// A producer has sent one order twice. In main, pass the handler to lambda.Start.
func ExampleSQS() {
	handler, err := batch.SQS(func(_ context.Context, message events.SQSMessage) error {
		fmt.Println("shipping", message.Body)
		return nil
	}, batch.Config{
		Config:                  idempotency.Config{Name: "ship", Store: memstore.New(), KeyPath: "powertools_json(body).orderId"},
		Concurrency:             10,
		ReportBatchItemFailures: true,
	})
	if err != nil {
		log.Fatal(err)
	}

	answer, err := handler.Invoke(context.Background(), []byte(`{"Records": [
		{"messageId": "m1", "body": "{\"orderId\": 7}"},
		{"messageId": "m2", "body": "{\"orderId\": 7}"}]}`))
	fmt.Println(string(answer), err)
	// Output:
	// shipping {"orderId": 7}
	// {"batchItemFailures":[]} <nil>
}

// A failure stops its partition key, and Lambda delivers again from there.
func ExampleKinesis() {
	handler, err := batch.Kinesis(func(_ context.Context, record events.KinesisEventRecord) error {
		fmt.Println("handling", record.Kinesis.SequenceNumber)
		return errors.New("the ledger is down")
	}, batch.Config{
		Config:                  idempotency.Config{Name: "ledger", Store: memstore.New(), Logger: slog.New(slog.DiscardHandler)},
		ReportBatchItemFailures: true,
	})
	if err != nil {
		log.Fatal(err)
	}

	answer, err := handler.Invoke(context.Background(), []byte(`{"Records": [
		{"eventSourceARN": "arn", "eventID": "shard:9", "kinesis": {"partitionKey": "ann", "sequenceNumber": "9"}},
		{"eventSourceARN": "arn", "eventID": "shard:10", "kinesis": {"partitionKey": "ann", "sequenceNumber": "10"}}]}`))
	fmt.Println(string(answer), err)
	// Output:
	// handling 9
	// {"batchItemFailures":[{"itemIdentifier":"9"}]} <nil>
}

func ExampleDynamoDB() {
	handler, err := batch.DynamoDB(func(_ context.Context, record events.DynamoDBEventRecord) error {
		fmt.Println("welcome,", record.Change.Keys["user"].String())
		return nil
	}, batch.Config{Config: idempotency.Config{Name: "welcome", Store: memstore.New()}})
	if err != nil {
		log.Fatal(err)
	}

	event := []byte(`{"Records": [{"eventID": "e1", "dynamodb": {"SequenceNumber": "1", "Keys": {"user": {"S": "ann"}}}}]}`)
	for range 2 {
		if _, err := handler.Invoke(context.Background(), event); err != nil {
			log.Fatal(err)
		}
	}
	// Output: welcome, ann
}

// The function takes the message inside an SNS envelope, and can still see the record.
func ExampleWrapNoResult() {
	type Signup struct{ User string }
	handler, err := batch.WrapNoResult(batch.SNSBody[Signup], func(ctx context.Context, signup Signup) error {
		record, _ := batch.RecordFrom[events.SQSMessage](ctx)
		fmt.Println(signup.User, "came in", record.MessageId)
		return nil
	}, batch.Config{Config: idempotency.Config{
		Name: "welcome", Store: memstore.New(), KeyPath: "powertools_json(powertools_json(body).Message).user",
	}})
	if err != nil {
		log.Fatal(err)
	}

	_, err = handler.Invoke(context.Background(), []byte(`{"Records": [
		{"messageId": "m1", "body": "{\"Type\": \"Notification\", \"Message\": \"{\\\"user\\\": \\\"ann\\\"}\"}"}]}`))
	fmt.Println(err)
	// Output:
	// ann came in m1
	// <nil>
}

// Without ReportBatchItemFailures, a bad message fails the invocation.
func ExampleWrap() {
	double := func(_ context.Context, n int) (int, error) { return 2 * n, nil }
	handler, err := batch.Wrap(batch.SQSBody[int], double, batch.Config{
		Config: idempotency.Config{Name: "double", Store: memstore.New(), Logger: slog.New(slog.DiscardHandler)},
	})
	if err != nil {
		log.Fatal(err)
	}

	_, err = handler.Invoke(context.Background(), []byte(`{"Records": [
		{"messageId": "m1", "body": "21"}, {"messageId": "m2", "body": "null"}]}`))
	fmt.Println(err)
	// Output: batch: 1 of 2 messages failed; m2: idempotency: bad input: the body is null
}

// A duplicate is acknowledged without running, and the hook gets the saved result.
func ExampleWrapWith() {
	type Order struct{ ID string }
	ship := func(_ context.Context, o Order) (string, error) { return "parcel-for-" + o.ID, nil }
	handler, err := batch.WrapWith(batch.SQSBody[Order], ship,
		batch.Config{Config: idempotency.Config{Name: "ship", Store: memstore.New()}},
		idempotency.Hooks[Order, string]{
			Key: func(_ context.Context, o Order) (string, error) { return o.ID, nil },
			OnReplay: func(_ context.Context, parcel string, _ idempotency.Replay[Order]) (string, error) {
				fmt.Println("already shipped as", parcel)
				return parcel, nil
			},
		})
	if err != nil {
		log.Fatal(err)
	}

	_, err = handler.Invoke(context.Background(), []byte(`{"Records": [
		{"messageId": "m1", "body": "{\"id\": \"7\"}"}, {"messageId": "m2", "body": "{\"id\": \"7\"}"}]}`))
	fmt.Println(err)
	// Output:
	// already shipped as parcel-for-7
	// <nil>
}

// A tombstone reaches a function that takes a pointer as nil.
func ExampleKafkaValue() {
	type Price struct{ Cents int }
	handler, err := batch.WrapNoResult(batch.KafkaValue[*Price], func(ctx context.Context, price *Price) error {
		record, _ := batch.RecordFrom[events.KafkaRecord](ctx)
		fmt.Println(record.Offset, price)
		return nil
	}, batch.Config{Config: idempotency.Config{Name: "prices", Store: memstore.New()}})
	if err != nil {
		log.Fatal(err)
	}

	for range 2 {
		_, _ = handler.Invoke(context.Background(), []byte(`{"eventSource": "SelfManagedKafka", "records": {"prices-0": [
			{"topic": "prices", "partition": 0, "offset": 0, "key": "bXVn", "value": "eyJjZW50cyI6IDk1MH0="},
			{"topic": "prices", "partition": 0, "offset": 1, "key": "bXVn"}]}}`))
	}
	// Output:
	// 0 &{950}
	// 1 <nil>
}

// A message that can never succeed is put aside, and the batch succeeds.
func ExampleConfig_onPermanent() {
	handler, err := batch.SQS(func(context.Context, events.SQSMessage) error {
		return idempotency.Final(errors.New("card declined"))
	}, batch.Config{
		Config: idempotency.Config{Name: "charge", Store: memstore.New(), Logger: slog.New(slog.DiscardHandler)},
		OnPermanent: func(_ context.Context, failure batch.Failure) error {
			fmt.Printf("keeping %s: %v\n", failure.Record, failure.Err)
			return nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}

	answer, err := handler.Invoke(context.Background(), []byte(`{"Records": [{"messageId": "m1"}]}`))
	fmt.Println(string(answer), err)
	// Output:
	// keeping {"messageId": "m1"}: card declined
	// {"batchItemFailures":[]} <nil>
}
