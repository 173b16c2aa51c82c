package batch_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency/batch"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

const orderLine = `{"sku":"A-1042","name":"Blue mug, large","quantity":2},`

func orderJSON(i, size int) string {
	return fmt.Sprintf(`{"id":"order-%d","amount":1,"lines":[%s{}]}`, i, strings.Repeat(orderLine, size/len(orderLine)))
}

func sqsEvent(n, size int) []byte {
	var messages []events.SQSMessage
	for i, id := range numbered(n) {
		messages = append(messages, withBody(id, orderJSON(i, size)))
	}
	return delivery(messages)
}

func kinesisEvent(n, size int) []byte {
	records := make([]events.KinesisEventRecord, n)
	for i := range records {
		records[i] = shardRecord(fmt.Sprint("p", i%100), fmt.Sprintf("495681673733%044d", i))
		records[i].Kinesis.Data = []byte(orderJSON(i, size))
	}
	return event(records...)
}

func dynamoDBEvent(n, size int) []byte {
	type item = map[string]events.DynamoDBAttributeValue
	lines := make([]events.DynamoDBAttributeValue, size/len(orderLine))
	for i := range lines {
		lines[i] = events.NewMapAttribute(item{
			"sku": events.NewStringAttribute("A-1042"), "name": events.NewStringAttribute("Blue mug, large"), "quantity": events.NewNumberAttribute("2"),
		})
	}
	records := make([]events.DynamoDBEventRecord, n)
	for i := range records {
		id := events.NewStringAttribute(fmt.Sprint("order-", i))
		records[i] = events.DynamoDBEventRecord{EventSource: "aws:dynamodb", EventID: fmt.Sprint("e", i), Change: events.DynamoDBStreamRecord{
			SequenceNumber: strconv.Itoa(i), Keys: item{"id": id}, NewImage: item{"id": id, "lines": events.NewListAttribute(lines)},
		}}
	}
	return event(records...)
}

// BenchmarkSources shows the library's own cost, on a store in memory. "x-decode"
// is its time over that of encoding/json on the event and its bodies, which a
// consumer without protection spends too.
func BenchmarkSources(b *testing.B) {
	const bodyKey, bodyFingerprint = "powertools_json(body).id", "powertools_json(body).amount"
	const data = "powertools_json(powertools_base64(kinesis.data))"
	b.Run("SQS", func(b *testing.B) {
		benchmarkSource(b, sqsEvent, bodyKey, bodyFingerprint, batch.SQSBody[order], func(m events.SQSMessage) error {
			return json.Unmarshal([]byte(m.Body), new(order))
		})
	})
	b.Run("Kinesis", func(b *testing.B) {
		benchmarkSource(b, kinesisEvent, data+".id", data+".amount", batch.KinesisData[order], func(r events.KinesisEventRecord) error {
			return json.Unmarshal(r.Kinesis.Data, new(order))
		})
	})
	b.Run("DynamoDB", func(b *testing.B) {
		benchmarkSource(b, dynamoDBEvent, "", "", batch.Whole[events.DynamoDBEventRecord], func(events.DynamoDBEventRecord) error { return nil })
	})
}

func benchmarkSource[R batch.Record, In any](
	b *testing.B, makeEvent func(n, size int) []byte, key, fingerprint string, decode func(R) (In, error), decodeBody func(R) error,
) {
	// Lambda delivers 6 MB at most, so there is no large batch of large bodies.
	for _, tc := range []struct{ n, size int }{{1, 100}, {10, 100}, {10_000, 100}, {1, 256 << 10}, {10, 256 << 10}} {
		b.Run(fmt.Sprintf("%d of %d B", tc.n, tc.size), func(b *testing.B) {
			event, kept, config := makeEvent(tc.n, tc.size), new(store), defaults()
			config.Store, config.KeyPath, config.FingerprintPath, config.ReportBatchItemFailures = kept, key, fingerprint, false
			handler, err := batch.WrapNoResult(decode, func(context.Context, In) error { return nil }, config)
			require.NoError(b, err)

			b.ReportAllocs()
			for b.Loop() {
				kept.Store = memstore.New()
				mustInvoke(b, handler, event)
			}

			began := time.Now()
			for range b.N {
				var plain struct{ Records []R }
				require.NoError(b, json.Unmarshal(event, &plain))
				for _, record := range plain.Records {
					require.NoError(b, decodeBody(record))
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(time.Since(began)), "x-decode")
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*tc.n), "ns/message")
		})
	}
}
