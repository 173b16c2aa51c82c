package keys_test

import (
	"os"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/keys"
	"github.com/lambdaonce/lambdaonce/internal/testing/jsontest"
)

func TestEventThatDiffersOnEachDeliveryIsNoKey(t *testing.T) {
	for _, c := range []struct{ sample, path, remedy string }{
		{"sqs-event", "", "batch.SQS"},
		{"sqs-event", "@", "batch.SQS"},
		{"sqs-event", "Records", "batch.SQS"},
		{"sqs-event", "Records[0]", "batch.SQS"},
		{"sqs-event", "Records[*]", "batch.SQS"},
		{"sqs-event", "{id: Records[0].messageId, all: Records[0]}", "batch.SQS"},
		{"kinesis-event", "", "batch.Kinesis"},
		{"dynamodb-event", "", "batch.DynamoDB"},
		{"kafka-event", "", "set KeyPath"},
		{"apigw-request", "", "httpkey"},
		{"apigw-v2-request-iam", "", "httpkey"},
		{"alb-lambda-target-request-headers-only", "", "httpkey"},
		{"lambda-urls-request", "", "httpkey"},
		{"apigw-websocket-request-send-message", "", "set KeyPath"},
		{"apigw-websocket-request-disconnect", "", "set KeyPath"},
		{"apigw-websocket-request-send-message", "body", ""},
		{"sqs-event", "Records[0].messageId", ""},
		{"kinesis-event", "Records[0]", ""},
		{"s3-event", "", ""},
		{"sns-event", "", ""},
		{"autoscaling-event-launch-successful", "", ""},
	} {
		event, err := os.ReadFile(jsontest.ModuleFiles(t, "github.com/aws/aws-lambda-go", "events/testdata/"+c.sample+".json")[0])
		require.NoError(t, err)
		_, err = deriver(t, keys.Rules{KeyPath: c.path}).FromEvent("", event)
		if c.remedy == "" {
			assert.NoError(t, err, c)
		} else {
			assert.ErrorIs(t, err, fault.ErrBadInput, c)
			assert.ErrorContains(t, err, c.remedy, c)
		}
	}
}

func TestMessageThatDiffersOnEachDeliveryIsNoFingerprint(t *testing.T) {
	message := events.SQSMessage{MessageId: "m", ReceiptHandle: "r", EventSource: "aws:sqs", Body: "b"}
	for _, path := range []string{"", "@"} {
		_, err := deriver(t, keys.Rules{FingerprintPath: path}).FromToken("", "m", message)
		assert.ErrorContains(t, err, "set FingerprintPath")
	}
	_, err := deriver(t, keys.Rules{FingerprintPath: "body"}).FromToken("", "m", message)
	assert.NoError(t, err)
}

func TestAnSQSMessageIsKnownWithoutItsSource(t *testing.T) {
	const message = `{"messageId":"m","receiptHandle":"r","body":"b"}`
	for _, event := range []string{message, `{"Records":[` + message + `]}`} {
		_, err := deriver(t, keys.Rules{}).FromEvent("", []byte(event))
		assert.ErrorContains(t, err, "use batch.SQS", event)
	}
}

func TestAKinesisRecordNeedsNoARNAndKeepsItsKeyWithOne(t *testing.T) {
	assert.Equal(t, keyOf(t, "", `["none","e"]`), keyOf(t, keys.KinesisDelivery, `{"eventSourceARN":"","eventID":"e"}`))
	assert.Equal(t, keyOf(t, "", `["arn","e"]`), keyOf(t, keys.KinesisDelivery, `{"eventSourceARN":"arn","eventID":"e"}`))
}
