package batch_test

import (
	"context"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/batch"
)

func nothing[R batch.Record](context.Context, R) error { return nil }

func TestABadConfigFailsAtConstruction(t *testing.T) {
	for want, spoil := range map[string]func(*batch.Config){
		"Config.Concurrency: -1":   func(c *batch.Config) { c.Concurrency = -1 },
		"Config.Name":              func(c *batch.Config) { c.Name = "" },
		"Config.Store":             func(c *batch.Config) { c.Store = nil },
		"Config.KeyPath":           func(c *batch.Config) { c.KeyPath = "[0" },
		"Config.KeyPath: required": func(c *batch.Config) { c.Format = idempotency.PowertoolsPython },
	} {
		config := defaults()
		spoil(&config)
		_, err := batch.SQS(nothing, config)
		assert.ErrorContains(t, err, want)
	}

	_, err := batch.SQS(nil, defaults())
	assert.ErrorContains(t, err, "is nil")
	_, err = batch.WrapNoResult[events.SQSMessage, events.SQSMessage](nil, nothing, defaults())
	assert.ErrorContains(t, err, "is nil")
}

// A changed default key would run every redelivered message again.
func TestDefaultKeysAreStable(t *testing.T) {
	var keys []string
	config := defaults()
	config.Observer = func(_ context.Context, event idempotency.Event) { keys = append(keys, event.Key) }
	deliver := func(handler *batch.Handler, err error) func([]byte) {
		require.NoError(t, err)
		return func(event []byte) { require.Empty(t, failuresOf(t.Context(), t, handler, event)) }
	}

	deliver(batch.SQS(nothing, config))(event(plain("a")))
	deliver(batch.Kinesis(nothing, config))(event(shardRecord("p", "1")))
	deliver(batch.DynamoDB(nothing, config))([]byte(`{"Records": [{"eventID": "e", "dynamodb": {"SequenceNumber": "1"}}]}`))

	assert.Equal(t, []string{
		"test#e4573922718dcf095de266d366e51309b906a964506e666cee46defcd7bf932d",
		"test#4da741989009a8ddea7a4da410f436f6d081bf0fe6fe8124840665cae2ef6f78",
		"test#a18ddab9c1b15ac3d94de63a6634b61d8c1e2674e2f26da0dcf60c155d35cf08",
	}, keys)
}
