package phases_test

import (
	"context"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
)

func TestNothingRunsOutsideAProtectedCall(t *testing.T) {
	s := newShop(t)
	optional := idempotency.MustWrap(s.function(),
		idempotency.Config{Name: "shop", Store: s.store, KeyOptional: true, Logger: slog.New(slog.DiscardHandler)})

	for _, pay := range []payFunc{s.function(), optional.Call} {
		_, err := pay(t.Context(), "")
		assert.ErrorContains(t, err, "not that of a protected call")
	}
	assert.Empty(t, s.ran)
}

func TestNoStepCanAttach(t *testing.T) {
	s := newShop(t)
	s.loseTheAnswer()
	refused := 0
	try := func(ctx context.Context) {
		assert.ErrorContains(t, idempotency.Attach(ctx, "smuggled"), "a step cannot use idempotency.Attach")
		assert.NotEmpty(t, idempotency.AttemptFrom(ctx).Key)
		refused++
	}
	reconcile := s.reconcile
	s.prepare = func(ctx context.Context, _ *tx, in string) (string, error) { try(ctx); return in, nil }
	s.call = func(ctx context.Context, _, _ string) (string, error) { try(ctx); return "", nil }
	s.reconcile = func(ctx context.Context, key, r string) (finding, error) { try(ctx); return reconcile(ctx, key, r) }
	s.finish = func(ctx context.Context, _ *tx, _, _ string, _ error) (string, error) { try(ctx); return "", nil }

	for _, order := range []string{"order", "another"} {
		_, err := s.wrap(s.function()).Call(t.Context(), order)
		require.NoError(t, err)
	}
	assert.Equal(t, 5, refused)
	assert.Equal(t, []string{"pending"}, s.committed())
}

func TestAStepsFinalErrorDoesNotCancelThePhasesBesideIt(t *testing.T) {
	s := newShop(t)
	_, err := s.wrap(func(ctx context.Context, in string) (string, error) {
		ctx, cancel := context.WithCancelCause(ctx)
		cancel(idempotency.Final(errDeclined)) // as errgroup does, at once on a replay
		return s.function()(ctx, in)
	}).Call(t.Context(), "order")
	require.NoError(t, err)
	assert.Equal(t, paidOnce, s.summary())
}

func TestASecondRunInOneCallIsRefused(t *testing.T) {
	const refusal = "has already run a function of phases"
	for name, before := range map[string]func(*shop){
		"after a first attempt": func(*shop) {},
		"after a resumed one":   (*shop).failFinishOnce,
		"after a failed Prepare": func(s *shop) {
			s.prepare = func(context.Context, *tx, string) (string, error) { return "", errDown }
		},
	} {
		s, second := newShop(t), newShop(t)
		before(s)
		_, err := s.wrap(func(ctx context.Context, in string) (string, error) {
			_, _ = s.function()(ctx, in)
			return second.function()(ctx, "another order")
		}).Call(t.Context(), "order")
		assert.ErrorContains(t, err, refusal, name)
		assert.Empty(t, second.ran, name)
	}

	t.Run("while the first has saved nothing yet", func(t *testing.T) {
		s, second := newShop(t), newShop(t)
		_, err := s.wrap(func(outer context.Context, in string) (string, error) {
			s.prepare = func(step context.Context, _ *tx, in string) (string, error) {
				_, err := second.function()(outer, in)
				assert.ErrorContains(t, err, refusal)
				_, err = second.function()(step, in)
				assert.ErrorContains(t, err, "cannot run inside")
				return in, nil
			}
			return s.function()(outer, in)
		}).Call(t.Context(), "order")
		assert.NoError(t, err)
		assert.Empty(t, second.ran)
	})
}

func TestAStepMayCallAFunctionOfPhasesThatHasItsOwnKey(t *testing.T) {
	outer, inner := newShop(t), newShop(t)
	outer.call = func(ctx context.Context, key, _ string) (string, error) {
		return inner.wrap(inner.function()).Call(ctx, key)
	}
	require.NoError(t, outer.payErr())
	assert.Equal(t, paidOnce, inner.summary())
}
