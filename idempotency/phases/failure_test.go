package phases_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/aws/aws-lambda-go/lambda/messages"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/idempotencytest"
	"github.com/lambdaonce/lambdaonce/idempotency/phases"
)

func TestADeclineKeepsItsTypeAndSentinelHoweverItArrives(t *testing.T) {
	for name, before := range map[string]func(*shop){
		"from Call":      func(*shop) {},
		"from Reconcile": (*shop).loseTheAnswer,
		"from the store": (*shop).failFinishOnce,
	} {
		t.Run(name, func(t *testing.T) {
			viaCall, viaLambda := newShop(t), newShop(t)
			for _, s := range []*shop{viaCall, viaLambda} {
				s.refusal = &bankError{errDeclined}
				before(s)
			}
			for range 2 { // The second is a replay.
				err := viaCall.payErr()
				assert.ErrorIs(t, err, errDeclined)
				assert.NotErrorIs(t, err, errDown)
				assert.EqualError(t, err, "bank: declined")

				_, err = viaLambda.wrap(viaLambda.function()).Invoke(t.Context(), []byte(`"order"`))
				assert.Equal(t, messages.InvokeResponse_Error{Type: "bankError", Message: "bank: declined"}, err)
			}
			assert.Equal(t, declinedOnce, viaCall.summary())
		})
	}
}

func TestFinishMayWrapADeclineOrTurnItIntoAResult(t *testing.T) {
	for want, answer := range map[string]func(error) (string, error){
		"order 7: declined": func(failure error) (string, error) { return "", fmt.Errorf("order 7: %w", failure) },
		"declined":          func(failure error) (string, error) { return "", idempotency.Final(failure) },
		"sorry<nil>":        func(error) (string, error) { return "sorry", nil },
	} {
		s := newShop(t)
		s.refusal = errDeclined
		s.finish = func(_ context.Context, tx *tx, _, _ string, failure error) (string, error) {
			tx.Add("declined ch_1")
			return answer(failure)
		}
		for range 2 {
			out, err := s.pay()
			assert.Equal(t, want, fmt.Sprint(out, err))
		}
		assert.Empty(t, s.ran, want)
		assert.Equal(t, declinedOnce, s.summary(), want)
	}
}

func TestCodeAroundTheFunctionCanTellADeclineFromAnErrorToRetry(t *testing.T) {
	s := newShop(t)
	s.refusal = errDeclined
	s.store.Inject(3, idempotencytest.LoseReply)
	var retryable []bool
	handler := s.wrap(func(ctx context.Context, in string) (string, error) {
		_, err := s.function()(ctx, in)
		retryable = append(retryable, phases.Retryable(err))
		return "", err
	})
	for range 3 {
		_, err := handler.Call(t.Context(), "order")
		require.Error(t, err)
	}
	assert.Equal(t, []bool{true, false}, retryable)
	assert.False(t, phases.Retryable(nil))
}

func TestAFinalErrorFromReconcileOrFinishDoesNotBuryACharge(t *testing.T) {
	final := fmt.Errorf("wrapped: %w", idempotency.Final(errDown))
	for name, spoil := range map[string]func(*shop){
		"Reconcile": func(s *shop) {
			s.loseTheAnswer()
			s.reconcile = func(context.Context, string, string) (finding, error) { return finding{}, final }
		},
		"Finish": func(s *shop) {
			s.finish = func(_ context.Context, tx *tx, _, _ string, _ error) (string, error) {
				tx.Add("dropped")
				return "", final
			}
		},
	} {
		s := newShop(t)
		reconcile, finish := s.reconcile, s.finish
		spoil(s)
		err := s.payErr()
		assert.ErrorIs(t, err, errDown)
		assert.ErrorContains(t, err, "retryable although marked Final: "+name)

		s.reconcile, s.finish = reconcile, finish
		assert.NoError(t, s.payErr())
		assert.Equal(t, paidOnce, s.summary())
	}
}

func TestAnInnerCallsFailureIsNotADecline(t *testing.T) {
	s := newShop(t)
	inner := newShop(t).wrap(func(context.Context, string) (string, error) { return "", idempotency.Final(errDeclined) })
	s.call = func(ctx context.Context, _, _ string) (string, error) { return inner.Call(ctx, "inner") }

	_, err := s.wrap(func(ctx context.Context, in string) (string, error) {
		_, err := s.function()(ctx, in)
		assert.True(t, phases.Retryable(err))
		return "", err
	}).Call(t.Context(), "order")

	assert.ErrorIs(t, err, errDeclined)
	assert.Equal(t, []string{"prepare", "call"}, s.ran)
}
