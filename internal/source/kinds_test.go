package source_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/keys"
	"github.com/lambdaonce/lambdaonce/internal/source"
	"github.com/lambdaonce/lambdaonce/internal/testing/jsontest"
)

const lambdaGo = "github.com/aws/aws-lambda-go"

func kindOf(t *testing.T, event string) *source.Kind {
	doc, err := canon.Parse([]byte(event))
	require.NoError(t, err, event)
	defer doc.Release()
	return source.Of(doc.Root())
}

func keyOf(t *testing.T, path, event string) (string, error) {
	deriver, err := keys.New(keys.Rules{Name: "n", KeyPath: path})
	require.NoError(t, err)
	id, err := deriver.FromEvent("", []byte(event))
	return id.Key, err
}

// samples returns aws-lambda-go's events by name, without its responses and parts of events.
func samples(t *testing.T) map[string]string {
	noEvent := regexp.MustCompile(`-response$|^appsync-identity-|malformed`)
	found := map[string]string{}
	for _, file := range jsontest.ModuleFiles(t, lambdaGo, "*/testdata/*.json") {
		if name := strings.TrimSuffix(filepath.Base(file), ".json"); !noEvent.MatchString(name) {
			data, err := os.ReadFile(file)
			require.NoError(t, err)
			found[name] = string(data)
		}
	}
	return found
}

func TestEverySampleOfAWSIsJudged(t *testing.T) {
	sound := regexp.MustCompile(`^(autoscaling|cloudformation|cloudwatch|code|config|ecr|ecs|iot-1-click|ses|sns)|postconfirmation|` +
		`^s3-(event|[a-z]+-event)`)
	anonymous := regexp.MustCompile(`^(cognito|connect|iot-button|iot-preprovision|lex|apigw-custom-auth-request$)`)
	all := samples(t)
	require.Greater(t, len(all), 80)
	for name, event := range all {
		want := source.Unstable
		if sound.MatchString(name) {
			want = source.Sound
		} else if anonymous.MatchString(name) {
			want = source.Anonymous
		}
		kind := kindOf(t, event)
		if !assert.NotNil(t, kind, "%s is not in the table", name) {
			continue
		}
		assert.Equal(t, want, kind.Flaw, name)
		if _, err := keyOf(t, "", event); want == source.Sound {
			assert.NoError(t, err, name)
		} else if assert.ErrorIs(t, err, fault.BadInput.Err, name) {
			assert.ErrorContains(t, err, kind.Remedy())
			assert.NotContains(t, err.Error(), "idempotency.Wrap", "%s has no remedy of its own", name)
		}
	}
}

// Each event has STAMP where a retry differs, and ORDER where another request does.
var retried = map[string]string{
	"an AppSync request": `{"arguments": {"orderId": "ORDER"}, "identity": {"sub": "u"}, "source": null,
		"request": {"headers": {"x-amzn-trace-id": "STAMP"}}, "info": {"fieldName": "pay", "parentTypeName": "Mutation"}}`,
	"an AppSync request from Amplify": `{"typeName": "Mutation", "fieldName": "pay", "arguments": {"orderId": "ORDER"},
		"request": {"headers": {"x-amzn-trace-id": "STAMP"}}}`,
	"an AppSync Events request": `{"request": {"headers": {"x-amzn-trace-id": "STAMP"}},
		"info": {"channelNamespace": {"name": "n"}, "operation": "PUBLISH"}, "events": [{"id": "STAMP", "payload": {"orderId": "ORDER"}}]}`,
	"a VPC Lattice request": `{"version": "2.0", "path": "/pay", "method": "POST", "headers": {"idempotency-key": ["ORDER"]},
		"requestContext": {"serviceNetworkArn": "a", "serviceArn": "b", "identity": {"principal": "p"}, "timeEpoch": "STAMP"}}`,
	"a VPC Lattice request, version 1": `{"raw_path": "/pay", "method": "POST", "is_base64_encoded": false,
		"headers": {"idempotency-key": "ORDER", "x-forwarded-for": "STAMP"}}`,
	"a Bedrock agent's event": `{"messageVersion": "1.0", "agent": {"id": "a"}, "sessionId": "s", "inputText": "STAMP", "actionGroup": "g",
		"apiPath": "/pay", "httpMethod": "POST", "parameters": [{"name": "orderId", "value": "ORDER"}]}`,
	"a WebSocket event": `{"requestContext": {"messageDirection": "IN", "requestId": "STAMP"}, "body": "{\"orderId\": \"ORDER\"}"}`,
	"a Cognito trigger": `{"triggerSource": "CreateAuthChallenge_Authentication", "userPoolId": "p", "userName": "u",
		"request": {"clientMetadata": {"requestId": "ORDER"}}}`,
	"a secret's rotation": `{"Step": "setSecret", "SecretId": "s", "ClientRequestToken": "ORDER", "RotationToken": "STAMP"}`,
	"a Lex event":         `{"bot": {}, "userId": "u", "invocationSource": "FulfillmentCodeHook", "currentIntent": {"name": "Pay", "slots": {"orderId": "ORDER"}}}`,
	"a Lex V2 event": `{"bot": {}, "sessionId": "s", "invocationSource": "FulfillmentCodeHook",
		"sessionState": {"intent": {"name": "Pay", "slots": {"orderId": {"value": {"interpretedValue": "ORDER"}}}}}}`,
	"an Amazon Connect event": `{"Name": "ContactFlowEvent", "Details": {"ContactData": {"ContactId": "c"}, "Parameters": {"orderId": "ORDER"}}}`,
	"an ActiveMQ batch":       `{"eventSource": "aws:mq", "messages": [{"messageID": "ORDER", "brokerInTime": 1, "brokerOutTime": "STAMP"}]}`,
	"an ActiveMQ message":     `{"messageID": "ORDER", "brokerInTime": 1, "brokerOutTime": "STAMP"}`,
	"a RabbitMQ message":      `{"basicProperties": {"messageId": "ORDER", "bodySize": 1}, "redelivered": "STAMP", "data": "AA=="}`,
	"a DocumentDB batch":      `{"eventSource": "aws:docdb", "events": [{"event": {"_id": {"_data": "ORDER"}}}]}`,
	"a Firehose batch":        `{"invocationId": "STAMP", "deliveryStreamArn": "a", "records": [{"recordId": "ORDER"}]}`,
	"a Kinesis Analytics batch": `{"invocationId": "STAMP", "applicationArn": "a",
		"records": [{"recordId": "ORDER", "lambdaDeliveryRecordMetadata": {"retryHint": "STAMP"}}]}`,
	"an S3 Batch Operations request": `{"invocationSchemaVersion": "1.0", "invocationId": "STAMP", "tasks": [{"taskId": "ORDER"}]}`,
	"a tumbling window's batch": `{"Records": [{"eventSource": "aws:kinesis", "eventID": "ORDER"}], "window": {"start": "s"},
		"state": {"sum": "STAMP"}, "shardId": "1", "eventSourceARN": "a"}`,
}

func TestThePathThatARefusalOffersWorks(t *testing.T) {
	for name, template := range retried {
		kind := kindOf(t, template)
		require.NotNil(t, kind, name)
		assert.Contains(t, name, kind.Name)
		_, err := keyOf(t, "", template)
		assert.ErrorContains(t, err, kind.Path, name)

		key := func(stamp, order string) string {
			event := strings.NewReplacer("STAMP", stamp, "ORDER", order).Replace(template)
			if kind.Each != "" {
				record, err := lambdaonce.Search(kind.Each+"[0]", []byte(event))
				require.NoError(t, err)
				event = record.String()
			}
			key, err := keyOf(t, kind.Path, event)
			require.NoError(t, err, name)
			return key
		}
		assert.Equal(t, key("1", "a"), key("2", "a"), name)
		assert.NotEqual(t, key("1", "a"), key("1", "b"), name)
	}
}

func TestAListIsJudgedByItsFirstElement(t *testing.T) {
	for event, remedy := range map[string]string{
		`[{"eventSource": "aws:kafka", "topic": "t", "partition": 0, "offset": 1}]`: "use batch.Kafka",
		`[{"eventSource": "SelfManagedKafka", "topic": "t"}]`:                       "use batch.Kafka",
		`[{"eventSource": "aws:kinesis", "eventID": "e"}]`:                          "use batch.Kinesis",
		`[{"eventSource": "aws:dynamodb", "eventID": "e"}]`:                         "use batch.DynamoDB",
		`[{"messageId": "m", "receiptHandle": "r"}]`:                                "use batch.SQS",
		`[{"eventSource": "aws:amq", "messageID": "m"}]`:                            "messageID",
		`[{"eventSource": "aws:rmq", "data": ""}]`:                                  "basicProperties.messageId",
		"[" + retried["an AppSync request"] + "]":                                   "AppSync",
	} {
		_, err := keyOf(t, "", event)
		assert.ErrorIs(t, err, fault.BadInput.Err)
		assert.ErrorContains(t, err, remedy)
	}
}

func TestAUsersOwnEventIsNotTakenForOneOfAWS(t *testing.T) {
	for _, event := range []string{
		`{"eventSource": "aws:kafka", "orderId": 1}`,
		`{"eventSource": "checkout", "records": {"a": []}, "messages": [], "events": []}`,
		`{"Records": [{"messageId": "m", "body": "b"}]}`,
		`{"Records": []}`, `[]`, `[[{"eventSource": "aws:sqs"}]]`, `[1]`, `"receiptHandle"`,
		`{"httpMethod": "POST", "requestContext": {"tenant": "t"}, "url": "https://example.com"}`,
		`{"method": "card", "path": "/a", "headers": {}, "requestContext": {"timeEpoch": 1}}`,
		`{"arguments": {"a": 1}, "info": {"fieldName": "f"}, "request": {}}`,
		`{"triggerSource": "signup", "userName": "u", "request": {}}`,
		`{"window": {"start": 1, "end": 2}, "state": {}}`,
		`{"invocationId": "i", "records": [], "tasks": []}`,
		`{"type": "TOKEN", "authorizationToken": "t"}`,
		`{"agent": "a", "sessionId": "s", "bot": true}`,
		`{"CheckpointToken": "c"}`, `{"serialNumber": "s", "clickType": "SINGLE"}`,
	} {
		assert.Nil(t, kindOf(t, event), event)
	}
}

func TestNoPageOrExampleAdvisesTheFirstRecord(t *testing.T) {
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md", "examples/*/*.go", "idempotency/example*.go", "idempotency/*/example*.go"} {
		files, err := filepath.Glob("../../" + pattern)
		require.NoError(t, err)
		for _, file := range files {
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			assert.Zero(t, strings.Count(string(text), "Records[0]"), "%s: a key from one record drops the others", file)
		}
	}
}

func BenchmarkOfAUsersEvent(b *testing.B) {
	event, _ := json.Marshal(map[string]any{"orderId": "o", "userId": "u", "amount": 1, "currency": "EUR", "items": []int{1}, "info": "i"})
	doc, err := canon.Parse(event)
	require.NoError(b, err)
	for b.Loop() {
		source.Of(doc.Root())
	}
}
