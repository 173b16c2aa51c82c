package idempotency_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// isRenewal matches the renewals of the first attempt.
func isRenewal(w write) bool {
	return w.replaces && w.record.Attempt == 1 && w.record.Running(time.Now())
}

// untilCancelled wraps a function that returns the cause of its context's end.
func (r *rig) untilCancelled() *idempotency.Func[order, string] {
	return wrap(r, func(ctx context.Context, _ order) (string, error) {
		<-ctx.Done()
		return "", context.Cause(ctx)
	})
}

func TestARunningFunctionKeepsItsKeyPastLeaseAndTTL(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.TTL = time.Second
		first := r.start(r.Context(), wrap(r, func(ctx context.Context, _ order) (string, error) {
			time.Sleep(10*time.Minute + time.Second)
			return "paid", ctx.Err()
		}))
		for range 10 {
			time.Sleep(time.Minute)
			require.ErrorIs(r, r.callErr(r.answering("no")), idempotency.ErrInProgress)
		}
		assert.Equal(r, returned{out: "paid"}, <-first)
		assert.Equal(r, 2+40, r.lastEvent().StoreRequests, "a renewal every 15 s")
	})
}

func TestAFunctionIsCancelledAMarginBeforeItsLeaseEnds(t *testing.T) {
	for lease, want := range map[time.Duration]time.Duration{45 * time.Second: 42 * time.Second, 5 * time.Second: 4 * time.Second} {
		scenario(t, func(r *rig) {
			r.config.Lease = lease
			r.store.intercept(func(w write) error {
				if isRenewal(w) {
					<-w.ctx.Done()
					return w.ctx.Err()
				}
				return w.apply()
			})
			require.ErrorIs(r, r.callErr(r.untilCancelled()), idempotency.ErrLeaseLost)
			assert.Equal(r, want, r.lastEvent().Duration)
			assert.True(r, r.record().Abandoned(time.Now()))
		})
	}
}

func TestRenewalsSurviveLostReplies(t *testing.T) {
	scenario(t, func(r *rig) {
		r.store.intercept(func(w write) error {
			err := w.apply()
			if isRenewal(w) && w.n%3 == 2 {
				return errDown
			}
			return err
		})
		assert.Equal(r, "paid", r.mustCall(wrap(r, func(ctx context.Context, _ order) (string, error) {
			time.Sleep(5 * time.Minute)
			return "paid", ctx.Err()
		})))
		assert.Equal(r, idempotency.OutcomeCompleted, r.lastEvent().Outcome)
	})
}

func TestALateRenewalCannotUndoTheOutcome(t *testing.T) {
	for _, landsFirst := range []bool{true, false} {
		scenario(t, func(r *rig) {
			var late func() error
			r.store.intercept(func(w write) error {
				if isRenewal(w) {
					late = w.apply
					<-w.ctx.Done()
					return w.ctx.Err()
				}
				if w.completes() && landsFirst {
					_ = late()
				}
				return w.apply()
			})
			r.mustCall(r.taking(16*time.Second, "paid", nil))
			require.Error(r, late())
			assert.Equal(r, "paid", r.mustCall(r.answering("again")))
		})
	}
}

func TestAFunctionIsCancelledWhenItsKeyIsTaken(t *testing.T) {
	scenario(t, func(r *rig) {
		first := r.start(r.Context(), r.untilCancelled())
		r.tamper(r.record(), func(record *persistence.Record) { record.Owner, record.Revision = "operator", "r2" })
		require.ErrorIs(r, (<-first).err, idempotency.ErrLeaseLost)
		assert.Equal(r, 15*time.Second, r.lastEvent().Duration)
		assert.Equal(r, "r2", r.record().Revision)
	})
}

func TestTheFunctionEndsBeforeTheInvocation(t *testing.T) {
	for timeout, want := range map[time.Duration]time.Duration{
		3 * time.Second: 2700 * time.Millisecond, 15 * time.Minute: 15*time.Minute - 2*time.Second,
	} {
		scenario(t, func(r *rig) {
			require.ErrorIs(r, (<-r.start(r.invocation(timeout), r.untilCancelled())).err, context.DeadlineExceeded)
			assert.Equal(r, want, r.lastEvent().Duration)
			assert.True(r, r.record().Abandoned(time.Now()))
		})
	}
}

func TestAFunctionThatOutlivesTheInvocationKeepsItsKey(t *testing.T) {
	scenario(t, func(r *rig) {
		first := r.start(r.invocation(5*time.Second), r.taking(100*time.Second, "paid", nil))
		for range 99 {
			time.Sleep(time.Second)
			require.ErrorIs(r, r.callErr(r.answering("no")), idempotency.ErrInProgress)
		}
		assert.Equal(r, returned{out: "paid"}, <-first)
		assert.Equal(r, "paid", r.mustCall(r.answering("again")))
	})
}

func TestAFunctionIsCancelledInTimeAfterACheckpointMovedItsLease(t *testing.T) {
	scenario(t, func(r *rig) {
		_ = r.callErr(wrap(r, func(ctx context.Context, _ order) (string, error) {
			time.Sleep(20 * time.Second) // past the first renewal
			_, err := idempotency.Step(ctx, "reserve", func(context.Context, string) (int, error) { return 1, nil })
			require.NoError(r, err)
			r.store.intercept(func(write) error { return errDown })
			select {
			case <-ctx.Done():
			case <-time.After(time.Hour):
			}
			assert.ErrorIs(r, context.Cause(ctx), idempotency.ErrLeaseLost)
			assert.Equal(r, 3*time.Second, time.Until(r.record().LeaseEnd))
			return "", ctx.Err()
		}))
	})
}
