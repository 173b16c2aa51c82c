package idempotency_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/persistence"
)

func TestOnlyNoEffectFreesAKeyUnderHoldAbandoned(t *testing.T) {
	harmless := idempotency.NoEffect(io.EOF)
	for name, test := range map[string]struct {
		fails error
		held  bool
	}{
		"a dropped connection":      {io.EOF, true},
		"no effect":                 {harmless, false},
		"no effect, wrapped":        {fmt.Errorf("check: %w", harmless), false},
		"no effect from a timeout":  {idempotency.NoEffect(errors.Join(io.EOF, context.DeadlineExceeded)), false},
		"joined with another error": {errors.Join(harmless, errDown), true},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				r.config.HoldAbandoned = true
				require.ErrorIs(r, r.callErr(r.taking(0, "", test.fails)), io.EOF)
				time.Sleep(time.Hour)
				assert.Equal(r, test.held, errors.Is(r.callErr(r.answering("again")), idempotency.ErrAbandoned))
			})
		})
	}
}

func TestNoEffectKeepsTheErrorsType(t *testing.T) {
	assert.NoError(t, idempotency.NoEffect(nil))
	scenario(t, func(r *rig) {
		assert.Same(r, errDeclined, r.callErr(r.taking(0, "", idempotency.NoEffect(idempotency.NoEffect(errDeclined)))))
	})
}

func TestAnInnerCallsNoEffectDoesNotFreeTheOuterKey(t *testing.T) {
	for _, fails := range []error{idempotency.NoEffect(errDown), fmt.Errorf("check: %w", idempotency.NoEffect(errDown))} {
		scenario(t, func(r *rig) {
			inner := r.taking(0, "", fails)
			r.config.Name, r.config.HoldAbandoned = "outer", true
			outer := wrap(r, inner.Call)
			require.ErrorIs(r, r.callErr(outer), errDown)
			require.ErrorIs(r, r.callErr(outer), idempotency.ErrAbandoned)
		})
	}
}

func TestAFailedWriteHoldsTheKeyUnderHoldAbandoned(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.HoldAbandoned = true
		require.ErrorAs(r, r.callErr(r.attaching(nil, "conflict")), new(*persistence.WriteError))
		require.ErrorIs(r, r.callErr(r.answering("again")), idempotency.ErrAbandoned)
	})
}

func TestAClaimThatLandsAfterItsGiveBackHoldsNothing(t *testing.T) {
	for _, takeover := range []bool{false, true} {
		for _, landsBefore := range []int{1, 2, 3} { // the give-back's first write, its second, or the retry
			scenario(t, func(r *rig) {
				r.config.HoldAbandoned = true
				if takeover {
					require.Error(r, r.callErr(r.taking(0, "", idempotency.NoEffect(errDown))))
				}
				var late func() error
				since := 0
				r.store.intercept(func(w write) error {
					if w.record.Running(time.Now()) && w.replaces == takeover {
						late = w.apply
						return errDown
					}
					if late != nil {
						if since++; since == landsBefore {
							_ = late()
						}
					}
					return w.apply()
				})
				require.ErrorIs(r, r.callErr(r.answering("first")), idempotency.ErrStore)
				r.store.intercept(nil)
				_ = late()
				time.Sleep(time.Minute)
				assert.Equal(r, "second", r.mustCall(r.answering("second")))
			})
		}
	}
}
