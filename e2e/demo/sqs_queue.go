package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
)

// queue is an emulated SQS queue. Its methods play Lambda's event source mapping.
type queue struct {
	client *sqs.Client
	url    *string
	arn    string
}

func createQueue(ctx context.Context, endpoint string, attributes map[string]string) (queue, error) {
	client := sqs.NewFromConfig(rig.Config(endpoint))
	created, err := client.CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: new(rig.UniqueName("queue")), Attributes: attributes})
	if err != nil {
		return queue{}, err
	}
	described, err := client.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{
		QueueUrl: created.QueueUrl, AttributeNames: []types.QueueAttributeName{types.QueueAttributeNameQueueArn},
	})
	if err != nil {
		return queue{}, err
	}
	return queue{client: client, url: created.QueueUrl, arn: described.Attributes["QueueArn"]}, nil
}

func (q queue) send(ctx context.Context, body string) error {
	_, err := q.client.SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: q.url, MessageBody: &body})
	return err
}

// receive returns the messages that are visible, as Lambda presents them.
func (q queue) receive(ctx context.Context) ([]events.SQSMessage, error) {
	received, err := q.client.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{QueueUrl: q.url, MaxNumberOfMessages: 10})
	if err != nil {
		return nil, err
	}
	var records []events.SQSMessage
	for _, m := range received.Messages {
		records = append(records, events.SQSMessage{
			MessageId: *m.MessageId, ReceiptHandle: *m.ReceiptHandle, Body: *m.Body, Attributes: m.Attributes,
			EventSource: "aws:sqs", EventSourceARN: q.arn,
		})
	}
	return records, nil
}

func (q queue) delete(ctx context.Context, records []events.SQSMessage) error {
	for _, record := range records {
		if _, err := q.client.DeleteMessage(ctx, &sqs.DeleteMessageInput{QueueUrl: q.url, ReceiptHandle: &record.ReceiptHandle}); err != nil {
			return err
		}
	}
	return nil
}

// consume invokes the function with a batch, and returns the messages that it acknowledged.
func consume(ctx context.Context, worker *rig.Worker, records []events.SQSMessage) ([]events.SQSMessage, error) {
	event, err := json.Marshal(events.SQSEvent{Records: records})
	if err != nil {
		return nil, err
	}
	var response events.SQSEventResponse
	answer, err := worker.Invoke(ctx, event)
	if err == nil {
		err = json.Unmarshal(answer, &response)
	}
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, worker.Logs())
	}
	return slices.DeleteFunc(slices.Clone(records), func(record events.SQSMessage) bool {
		return slices.Contains(response.BatchItemFailures, events.SQSBatchItemFailure{ItemIdentifier: record.MessageId})
	}), nil
}
