package batch_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/batch"
)

func TestAFailureFailsTheInvocationUnlessTheListIsAskedFor(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		r.config.ReportBatchItemFailures = false
		r.when("b", fail)

		answer, err := r.handler().Invoke(r.ctx, event(plains("a", "b", "c")...))

		assert.Nil(t, answer)
		assert.EqualError(t, err, "batch: 1 of 3 messages failed; b: boom")
		assert.ErrorIs(t, err, errBoom)

		r.act = nil
		assert.Empty(t, r.deliver(plains("a", "b", "c")...))
		assert.Equal(t, []string{"a", "b", "c", "b"}, r.runs)
	})
}

func TestTheErrorStaysShortHoweverMuchFails(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		r.config.ReportBatchItemFailures, r.store.trip = false, 0
		r.when("m0", func(context.Context) error { return errors.New(strings.Repeat("long ", 1<<20)) })

		_, err := r.handler().Invoke(r.ctx, event(fifo(plains(numbered(10_000)...)...)...))

		var failure *batch.FailedError
		require.ErrorAs(t, err, &failure)
		assert.Len(t, failure.Failures, 10_000)
		assert.ErrorIs(t, failure.Failures[9_999].Err, idempotency.ErrNotStarted)
		assert.Less(t, len(err.Error()), 2000)
		assert.Contains(t, err.Error(), "; and 9995 more")
		assert.Less(t, len(r.logged("m0")), 2000)
		assert.Equal(t, 10_000, strings.Count(r.log.String(), "\n"))
	})
}

func TestAMessageDeliveredTwiceInABatchIsListedOnce(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		id := `"<a>\`
		r.when(id, fail)
		assert.Equal(t, []string{id}, r.deliver(plain(id), plain(id)))
	})
}
