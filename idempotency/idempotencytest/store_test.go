package idempotencytest_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/idempotencytest"
	"github.com/lambdaonce/lambdaonce/persistence/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// protect wraps a function, and returns what delivers one event to it.
func protect(store *idempotencytest.Store, fn func(context.Context) error) func(context.Context) error {
	wrapped := idempotency.MustWrap(func(ctx context.Context, _ string) (bool, error) { return true, fn(ctx) },
		idempotency.Config{Name: "test", Store: store})
	return func(ctx context.Context) error {
		_, err := wrapped.Call(ctx, "event")
		return err
	}
}

func TestTheStoreKeepsTheContract(t *testing.T) { storetest.Run(t, idempotencytest.NewStore()) }

func TestCommittedHasOnlyCommittedWritesOfItsType(t *testing.T) {
	store := idempotencytest.NewStore()
	deliver := protect(store, func(ctx context.Context) error {
		return errors.Join(idempotency.Attach(ctx, idempotency.AttemptFrom(ctx).Number), idempotency.Attach(ctx, "text"))
	})
	store.Inject(2, idempotencytest.Fail)

	require.ErrorIs(t, deliver(t.Context()), idempotency.ErrStore)
	require.NoError(t, deliver(t.Context()))

	assert.Equal(t, []int{2}, idempotencytest.Committed[int](store))
	assert.Equal(t, []string{"text"}, idempotencytest.Committed[string](store))
}

func TestStepsAreNamedForWhatTheyDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := idempotencytest.NewStore()
		require.Error(t, protect(store, func(context.Context) error { return errors.New("down") })(t.Context()))
		require.NoError(t, protect(store, func(context.Context) error { time.Sleep(20 * time.Second); return nil })(t.Context()))

		assert.Equal(t, []string{
			"claim the key", "release the key", "claim the key", "take over the key", "renew the lease", "store the outcome",
		}, store.Steps())
	})
}

func TestAPowertoolsFormatIsAccepted(t *testing.T) {
	_, err := idempotency.WrapNoResult(func(context.Context, string) error { return nil },
		idempotency.Config{Name: "test", Store: idempotencytest.NewStore(), Format: idempotency.PowertoolsPython})
	assert.NoError(t, err)
}
