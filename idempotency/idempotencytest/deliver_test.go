package idempotencytest_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/idempotencytest"
)

func TestARedeliveryFollowsACrashWithNoTimePassing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, began := idempotencytest.NewStore(), time.Now()
		var attempt idempotency.Attempt
		deliver := protect(store, func(ctx context.Context) error { attempt = idempotency.AttemptFrom(ctx); return nil })
		store.Inject(2, idempotencytest.CrashBefore)

		require.ErrorIs(t, store.Deliver(t.Context(), deliver), idempotencytest.ErrCrashed)
		record, err := store.Get(t.Context(), attempt.Key)
		require.NoError(t, err)
		assert.True(t, record.Abandoned(time.Now()), "a dead process releases nothing")
		require.NoError(t, store.Deliver(t.Context(), deliver))

		assert.True(t, attempt.Uncertain)
		assert.Zero(t, time.Since(began))
	})
}

func TestACrashedProcessDoesNothingMoreFromAnyGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := idempotencytest.NewStore()
		forbidden := func(ctx context.Context) {
			_ = store.Effect(ctx, "forbidden", func() error { return nil })
			t.Error("a goroutine went on after a step of a dead process")
		}
		store.Inject(1, idempotencytest.CrashAfter)
		redelivered := make(chan struct{})

		err := store.Deliver(t.Context(), func(ctx context.Context) error {
			go func() { <-ctx.Done(); forbidden(ctx) }()
			go func() { <-redelivered; forbidden(context.WithoutCancel(ctx)) }()
			defer forbidden(context.Background())
			return store.Effect(ctx, "last", func() error { return nil })
		})
		require.ErrorIs(t, err, idempotencytest.ErrCrashed)
		require.NoError(t, store.Deliver(t.Context(), func(context.Context) error {
			close(redelivered)
			synctest.Wait()
			return nil
		}))

		assert.Equal(t, []string{"last"}, store.Steps())
	})
}

func TestAnEffectUnderWayAtTheCrashLandsBeforeTheRedelivery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, landed := idempotencytest.NewStore(), false
		store.Inject(2, idempotencytest.CrashBefore)

		err := store.Deliver(t.Context(), func(ctx context.Context) error {
			go func() {
				_ = store.Effect(ctx, "slow", func() error { time.Sleep(time.Hour); landed = true; return nil })
			}()
			synctest.Wait()
			return store.Effect(ctx, "fatal", nil)
		})

		assert.ErrorIs(t, err, idempotencytest.ErrCrashed)
		assert.True(t, landed)
	})
}

func TestAHandlerThatWaitsForItsDeadGoroutineDoesNotHangTheTest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, result := idempotencytest.NewStore(), make(chan error)
		defer close(result)
		store.Inject(1, idempotencytest.CrashBefore)

		assert.ErrorIs(t, store.Deliver(t.Context(), func(ctx context.Context) error {
			go func() { result <- store.Effect(ctx, "fatal", nil) }()
			return <-result
		}), idempotencytest.ErrCrashed)
	})
}

func TestADeliveryLeavesAnothersLeaseAlone(t *testing.T) {
	store := idempotencytest.NewStore()
	duplicate := protect(store, func(context.Context) error { return nil })

	require.NoError(t, store.Deliver(t.Context(), protect(store, func(context.Context) error {
		for range 2 {
			assert.ErrorIs(t, store.Deliver(t.Context(), duplicate), idempotency.ErrInProgress)
		}
		return nil
	})))
}

func TestAHandlerThatExitsItsGoroutineHasNotSucceeded(t *testing.T) {
	err := idempotencytest.NewStore().Deliver(t.Context(), func(context.Context) error { runtime.Goexit(); return nil })
	assert.ErrorContains(t, err, "Goexit")
}
