package batch_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/batch"
	"github.com/lambdaonce/lambdaonce/persistence"
)

func decline(context.Context) error { return idempotency.Final(errBoom) }

// park has OnPermanent note what it is given, among the runs, and answer so.
func (r *rig) park(answer func(batch.Failure) error) map[string]batch.Failure {
	parked := map[string]batch.Failure{}
	r.config.OnPermanent = func(_ context.Context, failure batch.Failure) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		parked[failure.ID], r.runs = failure, append(r.runs, "park "+failure.ID)
		if answer == nil {
			return nil
		}
		return answer(failure)
	}
	return parked
}

func TestAMessageThatCanNeverSucceedIsParkedInItsTurnAndItsGroupGoesOn(t *testing.T) {
	for _, tc := range []struct {
		body string
		want error
	}{
		{`{"id": "k", "amount": 1}`, errBoom}, {`not JSON`, idempotency.ErrBadInput}, {`{"amount": 1}`, idempotency.ErrNoKey},
		{`{"id": "order-a1", "amount": 2}`, idempotency.ErrMismatch},
	} {
		play(t, func(t *testing.T, r *rig) {
			r.config.Concurrency = 10
			parked := r.park(nil)
			r.when("a2", decline)
			messages := fifo(plain("a1"), withBody("a2", tc.body), plain("a3"))

			assert.Empty(t, r.deliver(messages...))

			assert.Equal(t, []string{"a1", "park a2", "a3"}, slices.DeleteFunc(r.runs, func(id string) bool { return id == "a2" }))
			assert.ErrorIs(t, parked["a2"].Err, tc.want)
			var record events.SQSMessage
			require.NoError(t, json.Unmarshal(parked["a2"].Record, &record))
			assert.Equal(t, messages[1], record)
			assert.Contains(t, r.logged("a2"), "OnPermanent took")

			r.runs = nil
			assert.Empty(t, r.deliver(messages...))
			assert.Equal(t, []string{"park a2"}, r.runs, "the redelivery")
		})
	}
}

func TestEachCopyOfADeclinedMessageIsParkedWithItsOwnRecord(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		var parked []string
		r.config.OnPermanent = func(ctx context.Context, failure batch.Failure) error {
			assert.ErrorIs(t, failure.Err, errBoom)
			parked = append(parked, idOf(ctx))
			return nil
		}
		r.when("a", decline)

		assert.Empty(t, r.deliver(keyed("a", "k"), keyed("b", "k"), keyed("c", "k")))

		assert.Equal(t, []string{"a", "b", "c"}, parked)
		assert.Equal(t, []string{"a"}, r.runs)
	})
}

func TestAFailureThatADeliveryMayMendIsNeverParked(t *testing.T) {
	inner := func(err error) func(*rig) {
		return func(r *rig) { r.when("a", func(context.Context) error { return fmt.Errorf("inner call: %w", err) }) }
	}
	for name, arrange := range map[string]func(*rig){
		"an error":                 inner(errBoom),
		"another call's bad input": inner(idempotency.ErrBadInput),
		"another call's mismatch":  inner(idempotency.ErrMismatch),
		"a panic":                  func(r *rig) { r.when("a", func(context.Context) error { panic("oops") }) },
		"a held key":               func(r *rig) { r.crash("a") },
		"a store that fails":       func(r *rig) { r.store.before = func(persistence.Record) error { return persistence.ErrRejected } },
		"a key function that fails": func(r *rig) {
			r.config.KeyPath = ""
			r.hooks.Key = func(context.Context, order) (string, error) { return "", errBoom }
		},
	} {
		play(t, func(t *testing.T, r *rig) {
			arrange(r)
			parked := r.park(nil)

			assert.Equal(t, []string{"a", "copy"}, r.deliver(plain("a"), keyed("copy", "order-a")), name)
			assert.Empty(t, parked, name)
		})
	}
}

func TestAMessageThatCannotBeParkedFailsAndStopsItsGroup(t *testing.T) {
	for cause, answer := range map[string]func(batch.Failure) error{
		"boom; OnPermanent failed too: no room": func(batch.Failure) error { return errors.New("no room") },
		`boom"`:                                 func(failure batch.Failure) error { return failure.Err },
		"panic: oops":                           func(batch.Failure) error { panic("oops") },
	} {
		play(t, func(t *testing.T, r *rig) {
			r.park(answer)
			r.when("a1", decline)

			assert.Equal(t, []string{"a1", "a2"}, r.deliver(fifo(plains("a1", "a2")...)...))
			assert.Contains(t, r.logged("a1"), cause)
		})
	}
}

func TestAMessageBehindAFailureIsNotParked(t *testing.T) {
	play(t, func(t *testing.T, r *rig) {
		parked := r.park(nil)
		r.when("a1", func(ctx context.Context) error { return idempotency.Attach(ctx, false) })

		assert.Equal(t, []string{"a1", "a2"}, r.deliver(fifo(plain("a1"), withBody("a2", "not JSON"))...))
		assert.Empty(t, parked)
	})
}
