package idempotencytest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/idempotencytest"
)

func TestWithAttemptStandsForARetry(t *testing.T) {
	first := idempotency.AttemptFrom(idempotencytest.WithAttempt(t.Context(), "order-1", 1))
	second := idempotency.AttemptFrom(idempotencytest.WithAttempt(t.Context(), "order-1", 2))
	other := idempotency.AttemptFrom(idempotencytest.WithAttempt(t.Context(), "order-2", 1))

	assert.False(t, first.Uncertain)
	assert.True(t, second.Uncertain)
	assert.Equal(t, first.DownstreamKey("charge"), second.DownstreamKey("charge"))
	assert.NotEqual(t, first.DownstreamKey("charge"), other.DownstreamKey("charge"))
}
