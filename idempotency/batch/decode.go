package batch

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaonce/lambdaonce/internal/jsonio"
)

// Record is one message of a batch. Its type says which source a handler serves.
type Record interface {
	events.SQSMessage | events.KinesisEventRecord | events.DynamoDBEventRecord
}

// RecordFrom returns the record that a function or a hook was called for, or
// false if there is none of that type.
func RecordFrom[R Record](ctx context.Context) (R, bool) {
	if m := messageFrom(ctx); m != nil {
		record, ok := m.record.(R)
		return record, ok
	}
	var none R
	return none, false
}

// Whole is the decoder for a function that takes the record itself.
func Whole[R Record](record R) (R, error) { return record, nil }

// SQSBody is the decoder for a queue whose messages are JSON.
func SQSBody[T any](record events.SQSMessage) (T, error) {
	return decodeJSON[T]("the body", []byte(record.Body))
}

// SNSBody is the decoder for a queue that subscribes to a topic of JSON messages,
// without raw message delivery.
func SNSBody[T any](record events.SQSMessage) (T, error) {
	type notification struct{ Type, Message string }
	envelope, err := SQSBody[notification](record)
	if err != nil || envelope.Type != "Notification" {
		var none T
		return none, errors.New("the body is not an SNS notification; with raw message delivery, use batch.SQSBody")
	}
	return decodeJSON[T]("the SNS message", []byte(envelope.Message))
}

// KinesisData is the decoder for a stream whose records are JSON.
func KinesisData[T any](record events.KinesisEventRecord) (T, error) {
	return decodeJSON[T]("the data", record.Kinesis.Data)
}

func decodeJSON[T any](what string, data []byte) (T, error) {
	value, err := jsonio.Decode[T](data)
	if err != nil {
		return value, fmt.Errorf("decoding %s: %w", what, err)
	}
	// Null fits every type, and would have the function run on a zero value.
	if string(bytes.TrimSpace(data)) == "null" {
		return value, fmt.Errorf("%s is null", what)
	}
	return value, nil
}
