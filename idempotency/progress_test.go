package idempotency_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/internal/engine"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// failAfter runs an attempt that uses its progress and then fails.
func (r *rig) failAfter(use func(context.Context, *engine.Journal)) {
	r.Helper()
	require.ErrorIs(r, r.callErr(wrap(r, func(ctx context.Context, _ order) (string, error) {
		progress := engine.AttemptFrom(ctx).Journal
		use(ctx, progress)
		return "", errDeclined
	})), errDeclined)
}

// savedState returns what the next attempt finds.
func (r *rig) savedState() (state string) {
	r.Helper()
	r.failAfter(func(ctx context.Context, progress *engine.Journal) {
		saved, err := progress.Saved(ctx)
		assert.NoError(r, err)
		state = string(saved)
	})
	return state
}

var entry = []persistence.Write{"entry"}

func TestSavedStateSurvivesRenewalsAndTakeovers(t *testing.T) {
	scenario(t, func(r *rig) {
		assert.Empty(r, r.savedState())
		state := noise(100 << 10)
		r.failAfter(func(ctx context.Context, progress *engine.Journal) {
			assert.NoError(r, progress.Save(ctx, []byte(state), entry))
			time.Sleep(time.Minute)
		})
		assert.Equal(r, state, r.savedState())
		assert.Equal(r, entry, r.store.committed)

		r.failAfter(func(ctx context.Context, progress *engine.Journal) {
			assert.NoError(r, progress.SaveOnFailure([]byte("answer")))
			assert.ErrorContains(r, progress.Save(ctx, []byte(noise(1<<20)), nil), "do not fit")
		})
		assert.Equal(r, "answer", r.savedState())
	})
}

func TestAnUnansweredSaveThatLandedSucceeds(t *testing.T) {
	scenario(t, func(r *rig) {
		r.store.intercept(func(w write) error {
			if err := w.apply(); !hasAttached(w) {
				return err
			}
			return errDown
		})
		r.failAfter(func(ctx context.Context, progress *engine.Journal) {
			assert.NoError(r, progress.Save(ctx, []byte("request"), entry))
		})
		assert.Equal(r, "request", r.savedState())
		assert.Equal(r, entry, r.store.committed)
	})
}

func TestAFailedConditionProvesNothingWithoutTheFence(t *testing.T) {
	for name, commit := range map[string]func(context.Context, *engine.Journal) error{
		"Save":   func(ctx context.Context, p *engine.Journal) error { return p.Save(ctx, []byte("request"), entry) },
		"Attach": func(ctx context.Context, _ *engine.Journal) error { return idempotency.Attach(ctx, entry...) },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				var delayed func() error
				r.store.intercept(func(w write) error {
					switch w.n {
					case 1:
						return w.apply()
					case 2:
						delayed = w.apply
					case 3:
						return &persistence.WriteError{Reason: "ConditionalCheckFailed"}
					}
					return errDown
				})
				err := r.callErr(wrap(r, func(ctx context.Context, _ order) (string, error) {
					progress := engine.AttemptFrom(ctx).Journal
					return "booked", commit(ctx, progress)
				}))
				require.NoError(r, delayed())
				assert.Equal(r, entry, r.store.committed)

				require.ErrorIs(r, err, idempotency.ErrStore)
				require.ErrorContains(r, err, "may or may not")
				assert.NotErrorAs(r, err, new(*persistence.WriteError))
			})
		})
	}
}

func TestASaveOfUnknownFateCannotBeRepeatedByItsAttempt(t *testing.T) {
	scenario(t, func(r *rig) {
		r.failAfter(func(ctx context.Context, progress *engine.Journal) {
			r.store.intercept(func(w write) error {
				if hasAttached(w) {
					_ = w.apply()
				}
				return errDown
			})
			assert.ErrorIs(r, progress.Save(ctx, []byte("request"), entry), idempotency.ErrStore)
			r.store.intercept(nil)
			assert.ErrorIs(r, progress.Save(ctx, []byte("request"), entry), idempotency.ErrStore)
		})
		assert.Equal(r, "request", r.savedState(), "the release keeps the state that landed")
		assert.Equal(r, entry, r.store.committed)
	})
}
