package idempotency_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"testing"

	"github.com/aws/aws-lambda-go/lambda/messages"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
)

type DeclinedError struct{ Code string }

func (e *DeclinedError) Error() string { return "declined: " + e.Code }

// asLambdaReports mirrors what the runtime client sends for an error.
func asLambdaReports(err error) [2]string {
	if response, ok := err.(messages.InvokeResponse_Error); ok { //nolint:errorlint // as the runtime does
		return [2]string{response.Type, response.Message}
	}
	return [2]string{reflect.Indirect(reflect.ValueOf(err)).Type().Name(), err.Error()}
}

func TestAFinalErrorReplaysItsTypeAndText(t *testing.T) {
	declined := &DeclinedError{Code: "51"}
	for name, test := range map[string]struct {
		err  error
		want [2]string
	}{
		"plain":        {idempotency.Final(declined), [2]string{"DeclinedError", "declined: 51"}},
		"marked twice": {idempotency.Final(idempotency.Final(declined)), [2]string{"DeclinedError", "declined: 51"}},
		"wrapped":      {fmt.Errorf("charge: %w", idempotency.Final(declined)), [2]string{"wrapError", "charge: declined: 51"}},
		"own type":     {idempotency.Final(messages.InvokeResponse_Error{Type: "Declined", Message: "51"}), [2]string{"Declined", "51"}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(r *rig) {
				fn := r.taking(0, "", test.err)
				for _, outcome := range []idempotency.Outcome{idempotency.OutcomeFinal, idempotency.OutcomeReplayed} {
					_, err := fn.Invoke(r.Context(), []byte(`{"id":"o-1","amount":100}`))
					assert.Equal(r, test.want, asLambdaReports(err))
					assert.Equal(r, outcome, r.lastEvent().Outcome)
				}
				assert.EqualValues(r, 1, r.runs.Load())
			})
		})
	}
}

func TestAFinalErrorMatchesItsSentinelsOnAReplay(t *testing.T) {
	scenario(t, func(r *rig) {
		fn := r.taking(0, "", idempotency.Final(fmt.Errorf("order: %w", errors.Join(errDeclined, &DeclinedError{"51"}))))
		for _, first := range []bool{true, false} {
			err := r.callErr(fn)
			require.ErrorAs(r, err, new(*idempotency.FinalError))
			require.ErrorIs(r, err, errDeclined)
			require.NotErrorIs(r, err, errDown)
			assert.Equal(r, first, errors.As(err, new(*DeclinedError)))
		}
	})
}

func TestAnInnerFinalErrorDoesNotSettleTheOuterCall(t *testing.T) {
	scenario(t, func(r *rig) {
		inner := r.taking(0, "", fmt.Errorf("charge: %w", idempotency.Final(errDeclined)))
		r.config.Name = "outer"
		require.ErrorIs(r, r.callErr(wrap(r, inner.Call)), errDeclined)
		assert.Equal(r, 2, r.attemptSeen().Number)
	})
}

func TestAFinalErrorIsStoredAfterTheContextEnded(t *testing.T) {
	scenario(t, func(r *rig) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		<-r.start(ctx, wrap(r, func(context.Context, order) (string, error) {
			cancel()
			return "", idempotency.Final(errDeclined)
		}))
		require.ErrorIs(r, r.callErr(r.answering("again")), errDeclined)
	})
}

func TestFinalOfNilIsNil(t *testing.T) { assert.NoError(t, idempotency.Final(nil)) }

func TestFinalErrorCanBeComparedWithAnEmptyError(t *testing.T) {
	failure := &idempotency.FinalError{Type: "PathError", Message: "open a: denied"}
	assert.NotErrorIs(t, failure, &fs.PathError{})
	assert.NotErrorIs(t, failure, (*fs.PathError)(nil))
}
