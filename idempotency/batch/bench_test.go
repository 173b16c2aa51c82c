package batch_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency/batch"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

// delivery gives messages the members and the size that Lambda's have.
func delivery(messages []events.SQSMessage) []byte {
	for i := range messages {
		m := &messages[i]
		m.ReceiptHandle, m.Md5OfBody, m.AWSRegion = strings.Repeat("AQEB", 50), strings.Repeat("e4", 16), "eu-west-1"
		m.Attributes = map[string]string{
			"ApproximateReceiveCount": "1", "SentTimestamp": "1798761600000", "SenderId": "AIDAEXAMPLE",
			"ApproximateFirstReceiveTimestamp": "1798761600010", "MessageGroupId": m.Attributes["MessageGroupId"],
		}
	}
	return event(messages...)
}

func consumerOn(b *testing.B, store persistence.Store, concurrency int, work func()) *batch.Handler {
	config := defaults()
	config.Store, config.Concurrency, config.ReportBatchItemFailures = store, concurrency, false
	config.KeyPath = "powertools_json(body).id"
	handler, err := batch.WrapNoResult(batch.SQSBody[order], func(context.Context, order) error { work(); return nil }, config)
	require.NoError(b, err)
	return handler
}

func mustInvoke(b *testing.B, handler *batch.Handler, event []byte) {
	_, err := handler.Invoke(b.Context(), event)
	require.NoError(b, err)
}

// BenchmarkWaiting adds 5 ms to each store request. Claiming and completing one
// message after another, as Powertools does in order, takes 2 round trips each.
func BenchmarkWaiting(b *testing.B) {
	for _, tc := range []struct {
		name        string
		messages    []events.SQSMessage
		concurrency int
	}{
		{"10 at Concurrency 10", plains(numbered(10)...), 10},
		{"10 in order", fifo(plains(numbered(10)...)...), 1},
		{"1000 at Concurrency 100", plains(numbered(1000)...), 100},
		{"10000 at Concurrency 100", plains(numbered(10_000)...), 100},
	} {
		b.Run(tc.name, func(b *testing.B) {
			event, idle := delivery(tc.messages), runtime.NumGoroutine()
			var peak atomic.Int64
			for b.Loop() {
				mustInvoke(b, consumerOn(b, &store{Store: memstore.New(), trip: trip}, tc.concurrency, func() {
					if now := int64(runtime.NumGoroutine() - idle); now > peak.Load() {
						peak.Store(now)
					}
				}), event)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(trip), "round-trips")
			b.ReportMetric(float64(peak.Load()), "goroutines")
		})
	}
}

// BenchmarkConnections counts the connections that a warm SDK client opens for a
// batch, to a server that grants every write after 5 ms.
func BenchmarkConnections(b *testing.B) {
	for _, tc := range []struct{ messages, concurrency int }{{10, 10}, {100, 10}, {100, 50}, {10_000, 50}, {10_000, 200}} {
		b.Run(fmt.Sprintf("%d at Concurrency %d", tc.messages, tc.concurrency), func(b *testing.B) {
			var opened atomic.Int64
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				time.Sleep(trip)
				fmt.Fprint(w, "{}")
			}))
			server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
				if state == http.StateNew {
					opened.Add(1)
				}
			}
			server.Start()
			defer server.Close()
			client := dynamodb.NewFromConfig(aws.Config{
				Region: "eu-west-1", BaseEndpoint: &server.URL,
				Credentials: credentials.NewStaticCredentialsProvider("local", "local", ""),
			})
			handler := consumerOn(b, dynamostore.New(client, "idempotency", nil), tc.concurrency, func() {})
			mustInvoke(b, handler, delivery(plains(numbered(min(tc.messages, 500))...)))
			event, warm := delivery(plains(numbered(tc.messages)...)), opened.Load()

			for b.Loop() {
				mustInvoke(b, handler, event)
			}
			b.ReportMetric(float64(opened.Load()-warm)/float64(b.N), "connections/op")
		})
	}
}
