package main

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaonce/lambdaonce/internal/testing/workload"
)

const (
	// payloadLimit is just under the 6 MiB that Lambda delivers or returns.
	payloadLimit = 6_200_000
	// callMark stands in an event wherever one call differs from the next.
	callMark = "call-0"
)

// A load is one kind of large input or output.
type load struct {
	name, handler, keyPath string
	// event returns an event that is, or asks for a response, of about that size.
	event func(size int) []byte
	// refusal is in our answer to the full size. Without one we must answer as the plain handler does.
	refusal string
}

func loads() []load {
	const logKey = "[id, powertools_json(powertools_base64_gzip(data)).logStream]"
	gzipOf := func(times int, text func(int) string) func(int) []byte {
		return carrying(func(size int) string { return string(workload.JSON(pack(text(size * times)))) })
	}
	return []load{
		{"Event: orders, decoded, selected key", "order", "id", carrying(orderText), ""},
		{"Event: orders, hashed whole", "label", "", carrying(orderText), ""},
		{"Event: a wide object, hashed whole", "label", "", carrying(shape("wide")), ""},
		{"Event: a wide object, decoded and hashed whole", "map", "", carrying(shape("wide")), ""},
		{"Event: numbers, decoded and hashed whole", "floats", "", carrying(shape("numbers")), ""},
		{"Event: digits, `length(data)` in the key", "label", "[id, length(data)]", carrying(digits), ""},
		{"Event: numbers, `sum(data)` in the key", "label", "[id, sum(data)]", carrying(shape("numbers")), ""},
		{"Event: long strings, hashed whole", "label", "", carrying(shape("text")), ""},
		{"Event: a key in gzipped logs of 5 times the size", "label", logKey, gzipOf(5, logText), ""},
		{"Event: gzipped logs past the inflate limit", "label", logKey, gzipOf(6, logText), "once inflated"},
		{"Event: nested past the depth limit", "label", "id", carrying(brackets), "nested deeper"},
		{"Result: order lines", "lines", "id", carrying(number), ""},
		{"Result: bytes that do not compress", "noise", "id", carrying(number), ""},
		{"Batch: SQS, orders of 4 KB", "sqs", "", sqsBatch, ""},
		{"Batch: Kinesis, gzipped logs", "kinesis", "", kinesisBatch, ""},
		{"HTTP: a request of orders", "http", "", func(size int) []byte { return request("/orders", carrying(orderText)(size*5/6), false) }, ""},
		{"HTTP: a response of order lines", "http", "", func(size int) []byte { return request("/lines", carrying(number)(size*5/6), false) }, ""},
		{"HTTP: gzip that inflates to 10 MB of digits", "http", "", func(size int) []byte { return request("/any", pack(digits(size*5/3)), true) }, ""},
		{"HTTP: gzip past the body limit", "http", "", func(size int) []byte { return request("/", pack(digits(size*10)), true) }, `"statusCode":413`},
	}
}

func carrying(data func(size int) string) func(int) []byte {
	return func(size int) []byte { return fmt.Appendf(nil, `{"id":%q,"data":%s}`, callMark, data(size)) }
}

func shape(name string) func(int) string {
	shapes := workload.Shapes()
	return shapes[slices.IndexFunc(shapes, func(s workload.Shape) bool { return s.Name == name })].OfSize
}

func orderText(size int) string { return string(workload.JSON(workload.NewOrder(size, 1))) }
func number(size int) string    { return fmt.Sprint(size) }
func digits(size int) string    { return "[" + strings.Repeat("1,", size/2) + "1]" }
func brackets(size int) string  { return strings.Repeat("[", size/2) + strings.Repeat("]", size/2) }

// logText is what CloudWatch Logs sends to a subscription, before gzip.
func logText(size int) string {
	random := rand.New(rand.NewPCG(1, 1))
	logs := events.CloudwatchLogsData{LogGroup: "orders", LogStream: "stream"}
	for i := range size / 190 {
		logs.LogEvents = append(logs.LogEvents, events.CloudwatchLogsLogEvent{
			ID: fmt.Sprintf("%056d", i), Timestamp: 1_773_480_413_000 + int64(i),
			Message: fmt.Sprintf("INFO order %08x confirmed for user u-%05d in %3d ms by the checkout service", random.Uint32(), random.IntN(1e5), random.IntN(900)),
		})
	}
	return string(workload.JSON(logs))
}

func pack(text string) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte(text)) // It writes to memory.
	_ = w.Close()
	return packed.Bytes()
}

// batchOf repeats a record, with a number of its own, up to the size.
func batchOf[R any](size int, record func(number string) R) []byte {
	records := make([]R, size/(len(workload.JSON(record("00000")))+1))
	for i := range records {
		records[i] = record(fmt.Sprintf("%05d", i+1))
	}
	return workload.JSON(struct{ Records []R }{records})
}

func sqsBatch(size int) []byte {
	body := orderText(4 << 10)
	return batchOf(size, func(number string) events.SQSMessage {
		return events.SQSMessage{
			MessageId: callMark + number, ReceiptHandle: "handle", Body: body,
			EventSource: "aws:sqs", EventSourceARN: "arn:aws:sqs:us-east-1:123456789012:orders",
		}
	})
}

func kinesisBatch(size int) []byte {
	data := pack(logText(200 << 10))
	return batchOf(size, func(number string) events.KinesisEventRecord {
		return events.KinesisEventRecord{
			EventID: callMark + number, EventSource: "aws:kinesis", EventSourceArn: "arn:aws:kinesis:us-east-1:123456789012:stream/logs",
			Kinesis: events.KinesisRecord{Data: data, PartitionKey: number, SequenceNumber: "1" + number},
		}
	})
}

func request(path string, body []byte, packed bool) []byte {
	event := events.APIGatewayV2HTTPRequest{
		Version: "2.0", RawPath: path, Body: string(body),
		Headers: map[string]string{"content-type": "application/json", "idempotency-key": callMark},
	}
	event.RequestContext.HTTP.Method, event.RequestContext.DomainName = "POST", "api.example.com"
	if packed {
		event.Body, event.IsBase64Encoded, event.Headers["content-encoding"] = base64.StdEncoding.EncodeToString(body), true, "gzip"
	}
	return workload.JSON(event)
}
