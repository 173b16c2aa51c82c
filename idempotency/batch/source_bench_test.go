package batch_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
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
			event, kept, config := makeEvent(tc.n, tc.size), &store{Store: memstore.New()}, defaults()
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

// BenchmarkBesideSQS gives each source the orders that a queue gets, under a key
// from their content. "x-SQS" is the median of its time over the queue's, taken in
// turn. An S3 record has no content, so it is timed by number only.
func BenchmarkBesideSQS(b *testing.B) {
	each := func(n int, record func(i int) string) []string {
		records := make([]string, n)
		for i := range records {
			records[i] = record(i)
		}
		return records
	}
	besideSQS(b, "Kafka", "powertools_json(powertools_base64(value)).id", batch.KafkaValue[order], func(n, size int) string {
		return kafkaEvent(msk, each(n, func(i int) string { return kafkaRecord(0, i, orderJSON(i, size)) }))
	})
	besideSQS(b, "SNS", "powertools_json(Sns.Message).id", batch.SNSMessage[order], func(n, size int) string {
		records := make([]events.SNSEventRecord, n)
		for i := range records {
			records[i].SNS = events.SNSEntity{MessageID: fmt.Sprint("m", i), Message: orderJSON(i, size), Signature: strings.Repeat("AQEB", 86)}
		}
		return strings.ReplaceAll(string(event(records...)), `"EventSource":""`, `"EventSource":"aws:sns"`)
	})
	besideSQS(b, "S3", "", batch.Whole[events.S3EventRecord], func(n, size int) string {
		if size > 100 {
			return ""
		}
		return listOf(each(n, func(i int) string {
			return s3Record("ObjectCreated:Put", fmt.Sprint("orders/", i), "0A1B2C3D4E5F678901", "00")
		})...)
	})
	besideSQS(b, "Kinesis through Pipes", "powertools_json(powertools_base64(data)).id", batch.KinesisData[order], func(n, size int) string {
		return "[" + strings.Join(each(n, func(i int) string {
			return fmt.Sprintf(`{"eventSource": "aws:kinesis", "eventID": "shardId-000000000000:%d", "partitionKey": "p%d", "sequenceNumber": "%[1]d", "data": %[3]q}`,
				i, i%100, base64.StdEncoding.EncodeToString([]byte(orderJSON(i, size))))
		}), ",") + "]"
	})
}

func besideSQS[R batch.Record, In any](b *testing.B, name, key string, decode func(R) (In, error), makeEvent func(n, size int) string) {
	for _, tc := range []struct{ n, size int }{{10, 100}, {10_000, 100}, {10, 256 << 10}} {
		event := []byte(makeEvent(tc.n, tc.size))
		if len(event) == 0 {
			continue
		}
		b.Run(fmt.Sprintf("%s/%d of %d B", name, tc.n, tc.size), func(b *testing.B) {
			source := timedConsumer(b, key, decode, event)
			queue := timedConsumer(b, "powertools_json(body).id", batch.SQSBody[order], sqsEvent(tc.n, tc.size))
			var own, ratios []float64
			for b.Loop() {
				took := source()
				own, ratios = append(own, took), append(ratios, took/queue())
			}
			slices.Sort(own)
			slices.Sort(ratios)
			b.ReportMetric(own[len(own)/2], "ns/op")
			b.ReportMetric(ratios[len(ratios)/2], "x-SQS")
		})
	}
}

// timedConsumer returns a function that consumes the event as new, in so many nanoseconds.
func timedConsumer[R batch.Record, In any](b *testing.B, key string, decode func(R) (In, error), event []byte) func() float64 {
	kept, config := &store{Store: memstore.New()}, defaults()
	config.Store, config.KeyPath, config.ReportBatchItemFailures = kept, key, false
	handler, err := batch.WrapNoResult(decode, func(context.Context, In) error { return nil }, config)
	require.NoError(b, err)
	return func() float64 {
		kept.Store = memstore.New()
		began := time.Now()
		mustInvoke(b, handler, event)
		return float64(time.Since(began))
	}
}
