package transactions_test

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/batch"
)

// consumer returns a function that delivers the bodies as one SQS batch to fn,
// and returns those that are not acknowledged.
func (c *counters) consumer(fn function) func(bodies ...string) []string {
	config := batch.Config{Config: c.config(), Concurrency: 4, ReportBatchItemFailures: true}
	config.KeyPath = "body"
	handler := rig.Must(batch.Wrap(func(m events.SQSMessage) (string, error) { return m.Body, nil }, fn, config))(c.t)

	return func(bodies ...string) (failed []string) {
		var event events.SQSEvent
		for i, body := range bodies {
			event.Records = append(event.Records, events.SQSMessage{
				MessageId: strconv.Itoa(i), Body: body, EventSource: "aws:sqs", EventSourceARN: "arn:aws:sqs:us-east-1:123456789012:likes",
			})
		}
		var response events.SQSEventResponse
		answer := rig.Must(handler.Invoke(c.t.Context(), rig.Must(json.Marshal(event))(c.t)))(c.t)
		require.NoError(c.t, json.Unmarshal(answer, &response))
		for _, failure := range response.BatchItemFailures {
			failed = append(failed, bodies[rig.Must(strconv.Atoi(failure.ItemIdentifier))(c.t)])
		}
		return failed
	}
}

func TestEachMessageOfABatchCommitsItsOwnWritesOnce(t *testing.T) {
	onEachEmulator(t, func(t *testing.T, endpoint string) {
		for _, fault := range []rig.FaultKind{rig.Pass, rig.DropReply, rig.Conflict} {
			c := newCounters(t, endpoint)
			c.proxy.SetRule(eachWriteOnce(fault))
			deliver := c.consumer(func(ctx context.Context, body string) (string, error) {
				err := idempotency.Attach(ctx, c.addOne("all"), c.addOne(body))
				switch body {
				case "failing":
					err = errors.New("down")
				case "unmet":
					err = idempotency.Attach(ctx, c.mustExist("account"))
				}
				return body, err
			})

			for range 2 {
				assert.Equal(t, []string{"failing", "unmet"}, deliver("a", "failing", "b", "a", "unmet", "c"), fault)
				assert.Equal(t, map[string]string{"all": "3", "a": "1", "b": "1", "c": "1"}, c.values(), fault)
			}
		}
	})
}

func TestAMessageInPhasesResumesWhenItIsRedelivered(t *testing.T) {
	onEachEmulator(t, func(t *testing.T, endpoint string) {
		c := newCounters(t, endpoint)
		var calls atomic.Int32
		deliver := c.consumer(c.inPhases(func() error { calls.Add(1); return errors.New("no answer") }))

		assert.Equal(t, []string{"a", "b"}, deliver("a", "b"))
		assert.Equal(t, map[string]string{"a opened": "1", "b opened": "1"}, c.values())

		assert.Empty(t, deliver("b", "a", "b"))
		assert.Equal(t, map[string]string{"a opened": "1", "b opened": "1", "a settled": "1", "b settled": "1"}, c.values())
		assert.EqualValues(t, 2, calls.Load())
	})
}
