package idempotencytest_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lambdaonce/lambdaonce/idempotency/idempotencytest"
)

func TestEachFaultDoesWhatItSays(t *testing.T) {
	for fault, want := range map[idempotencytest.Fault]struct {
		trace []string
		err   error
	}{
		idempotencytest.Fail:        {[]string{"first", "went on"}, idempotencytest.ErrInjected},
		idempotencytest.LoseReply:   {[]string{"first", "second", "went on"}, idempotencytest.ErrInjected},
		idempotencytest.CrashBefore: {[]string{"first"}, idempotencytest.ErrCrashed},
		idempotencytest.CrashAfter:  {[]string{"first", "second"}, idempotencytest.ErrCrashed},
	} {
		store := idempotencytest.NewStore()
		store.Inject(2, fault)
		var trace []string

		err := store.Deliver(t.Context(), func(ctx context.Context) (err error) {
			for _, name := range []string{"first", "second"} {
				err = store.Effect(ctx, name, func() error { trace = append(trace, name); return nil })
			}
			trace = append(trace, "went on")
			return err
		})

		assert.ErrorIs(t, err, want.err, fault)
		assert.Equal(t, want.trace, trace, fault)
	}
}

func TestAFaultThatCannotHappenIsNotIgnored(t *testing.T) {
	store := idempotencytest.NewStore()
	assert.Panics(t, func() { store.Inject(0, idempotencytest.Fail) })
	assert.Panics(t, func() { store.Inject(1, "") })

	store.Inject(1, idempotencytest.CrashAfter)
	assert.Panics(t, func() { _, _ = store.Get(t.Context(), "key") }, "outside a delivery")
}
