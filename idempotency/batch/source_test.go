package batch_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/batch"
	"github.com/lambdaonce/lambdaonce/internal/testing/jsontest"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

func defaults() batch.Config {
	return batch.Config{
		Config:                  idempotency.Config{Name: "test", Store: memstore.New(), Logger: slog.New(slog.DiscardHandler)},
		ReportBatchItemFailures: true,
	}
}

type constructor[R batch.Record] func(func(context.Context, R) error, batch.Config) (*batch.Handler, error)

// recording returns a handler that notes its records, and fails those that match.
func recording[R batch.Record](t *testing.T, wrap constructor[R], fails func(R) bool) (*batch.Handler, *[]R) {
	var seen []R
	handler, err := wrap(func(_ context.Context, record R) error {
		if seen = append(seen, record); fails != nil && fails(record) {
			return errBoom
		}
		return nil
	}, defaults())
	require.NoError(t, err)
	return handler, &seen
}

func sample(t *testing.T, name string) []byte {
	data, err := os.ReadFile(jsontest.ModuleFiles(t, "github.com/aws/aws-lambda-go", "events/testdata/"+name)[0])
	require.NoError(t, err)
	return data
}

func checkSample[R batch.Record](t *testing.T, wrap constructor[R], name, firstItem string) {
	data := sample(t, name)
	var want struct{ Records []R }
	require.NoError(t, json.Unmarshal(data, &want))

	handler, seen := recording(t, wrap, nil)
	for range 2 {
		payload := append([]byte(nil), data...)
		assert.Empty(t, failuresOf(t.Context(), t, handler, payload))
		clear(payload) // Lambda reuses it.
	}
	assert.Equal(t, want.Records, *seen)

	handler, _ = recording(t, wrap, func(R) bool { return true })
	assert.Equal(t, []string{firstItem}, failuresOf(t.Context(), t, handler, data))
}

func TestAWSSampleEventsRunOnceAndArriveWhole(t *testing.T) {
	checkSample(t, batch.SQS, "sqs-event.json", "MessageID_1")
	checkSample(t, batch.Kinesis, "kinesis-event.json", "49568167373333333333333333333333333333333333333333333333")
	checkSample(t, batch.DynamoDB, "dynamodb-event.json", "1405400000000002063282832")
}

func shardRecord(partition, sequence string) events.KinesisEventRecord {
	return events.KinesisEventRecord{
		EventSource: "aws:kinesis", EventSourceArn: "arn:aws:kinesis:eu-west-1:123456789012:stream/orders",
		EventID: "shardId-000000000000:" + sequence,
		Kinesis: events.KinesisRecord{PartitionKey: partition, SequenceNumber: sequence},
	}
}

func TestAStreamStopsAPartitionAndReportsTheLowestSequenceNumber(t *testing.T) {
	long := strings.Repeat("9", 128)
	for _, tc := range [][2]string{{"9", "10"}, {long + "1", long + "2"}, {"0009", "10"}} {
		low, high := tc[0], tc[1]
		handler, seen := recording(t, batch.Kinesis, func(r events.KinesisEventRecord) bool { return r.Kinesis.PartitionKey != "ok" })
		delivery := event(shardRecord("ok", "1"), shardRecord("p", high), shardRecord("q", low),
			shardRecord("p", high+"0"), shardRecord("ok", high+"1"))

		assert.Equal(t, []string{low}, failuresOf(t.Context(), t, handler, delivery))

		require.Len(t, *seen, 4)
		assert.Equal(t, high+"1", (*seen)[3].Kinesis.SequenceNumber)
	}
}

func TestEqualEventIDsFromTwoKinesisStreamsBothRun(t *testing.T) {
	handler, seen := recording(t, batch.Kinesis, nil)
	other := shardRecord("p", "1")
	other.EventSourceArn += "-2"

	for _, record := range []events.KinesisEventRecord{shardRecord("p", "1"), other} {
		assert.Empty(t, failuresOf(t.Context(), t, handler, event(record)))
	}
	assert.Len(t, *seen, 2)
}

func TestAnItemsChangesKeepTheirOrderHoweverItsKeysAreWritten(t *testing.T) {
	var records []string
	for i, keys := range []string{
		`{"pk": {"S": "a"}, "sk": {"N": "1"}}`, `{"sk":{"N":"1"},"pk":{"S":"\u0061"}}`,
		`{"pk": {"S": "a"}, "sk": {"N": "2"}}`, `{"pk": {"S": 7}}`, `{"pk": {"S": "b"}}`,
	} {
		records = append(records, fmt.Sprintf(`{"eventID": "e%d", "dynamodb": {"SequenceNumber": "%[1]d", "Keys": %s}}`, i, keys))
	}
	handler, seen := recording(t, batch.DynamoDB, func(r events.DynamoDBEventRecord) bool { return r.EventID == "e0" })

	assert.Equal(t, []string{"0"}, failuresOf(t.Context(), t, handler, []byte(`{"Records": [`+strings.Join(records, ",")+`]}`)))

	var ids []string
	for _, record := range *seen {
		ids = append(ids, record.EventID)
	}
	assert.Equal(t, []string{"e0", "e2", "e4"}, ids, "e1 follows e0, and e3 cannot be decoded")
}

func TestAnEventThatIsNoBatchFromTheSourceIsRefusedWhole(t *testing.T) {
	queue, seen := recording(t, batch.SQS, nil)
	for payload, why := range map[string]string{
		``:                "not valid JSON",
		`{"Records": [`:   "not valid JSON",
		`null`:            "no list of Records",
		`{"orderId": 1}`:  "no list of Records",
		`[{"body": "x"}]`: "record 0 has no messageId",
		`{"Records": [{"messageId": "a"}, {"eventSource": "x"}]}`: `record 1 is from "x"`,
		`{"Records": [{"messageId": 1}]}`:                         "record 0 has no messageId",
		`{"Records": [` + strings.Repeat("0,", 100_000) + `0]}`:   "the limit of 100000",
		string(event(shardRecord("p", "1"))):                      "not an SQS batch: it is a Kinesis batch: use batch.Kinesis",
	} {
		answer, err := queue.Invoke(t.Context(), []byte(payload))
		assert.Nil(t, answer)
		assert.ErrorIs(t, err, idempotency.ErrBadInput)
		assert.ErrorContains(t, err, why)
	}
	assert.Empty(t, *seen)

	stream, _ := recording(t, batch.Kinesis, nil)
	_, err := stream.Invoke(t.Context(), event(events.KinesisEventRecord{}))
	assert.ErrorContains(t, err, "record 0 has no eventID and no sequence number")
	assert.Empty(t, failuresOf(t.Context(), t, queue, event[events.SQSMessage]()))
	assert.Empty(t, failuresOf(t.Context(), t, stream, []byte(`{"records": []}`)))
}

func TestAStreamRecordNeedsASequenceNumberOnlyToBeReported(t *testing.T) {
	handler, seen := recording(t, batch.DynamoDB, func(r events.DynamoDBEventRecord) bool { return r.EventID != "good" })
	good, bad := events.DynamoDBEventRecord{EventID: "good"}, events.DynamoDBEventRecord{EventID: "bad"}
	numbered := events.DynamoDBEventRecord{EventID: "numbered", Change: events.DynamoDBStreamRecord{SequenceNumber: "seq-1"}}

	assert.Equal(t, []string{"seq-1"}, failuresOf(t.Context(), t, handler, event(good, numbered)))
	answer, err := handler.Invoke(t.Context(), event(good, bad, numbered))

	assert.Nil(t, answer)
	assert.ErrorIs(t, err, errBoom)
	assert.Len(t, *seen, 3, "good replays, and the last follows bad")
}

func TestAWholeSQSRecordAsTheKeyRunsOnce(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		r.config.KeyPath = "@"
		again := plain("a")
		again.ReceiptHandle = "second"

		assert.Empty(t, r.deliver(plain("a")))
		assert.Empty(t, r.deliver(again, plain("b")))
		assert.Equal(t, []string{"a", "b"}, r.runs)
	})
}
