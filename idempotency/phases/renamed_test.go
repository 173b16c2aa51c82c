package phases_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/idempotencytest"
	"github.com/lambdaonce/lambdaonce/idempotency/phases"
)

// release is one deploy of a payment, with its own types of request and answer.
type release[Request, Answer any] struct {
	request Request
	answer  Answer
	failing string // the phase that fails
}

func (r release[Request, Answer]) pay(t *testing.T, store *idempotencytest.Store) (ran []string, out string, err error) {
	enter := func(phase string) error {
		if ran = append(ran, phase); phase == r.failing {
			return errDown
		}
		return nil
	}
	pay, err := phases.New(
		func(context.Context, *tx, string) (Request, error) { return r.request, enter("prepare") },
		func(context.Context, string, Request) (Answer, error) { return r.answer, enter("call") },
		func(context.Context, string, Request) (phases.Finding[Answer], error) {
			return phases.Happened(r.answer), enter("reconcile")
		},
		func(_ context.Context, _ *tx, request Request, answer Answer, _ error) (string, error) {
			return fmt.Sprint(request, answer), enter("finish")
		},
		phases.Config{Name: "charge"})
	require.NoError(t, err)
	out, err = idempotency.MustWrap(pay, idempotency.Config{Name: "shop", Store: store}).Call(t.Context(), "order")
	return ran, out, err
}

func TestSavedStateWhoseFieldWasRenamedRunsNothingAndIsKept(t *testing.T) {
	type (
		before struct{ Amount int }
		after  struct{ AmountMinor int }
	)
	for name, c := range map[string]struct {
		failing string
		retry   func(*testing.T, *idempotencytest.Store) ([]string, string, error)
	}{
		"the request":                   {"call", release[after, before]{}.pay},
		"the request, beside an answer": {"finish", release[after, before]{}.pay},
		"the answer":                    {"finish", release[before, after]{}.pay},
	} {
		t.Run(name, func(t *testing.T) {
			store := idempotencytest.NewStore()
			_, _, err := release[before, before]{before{500}, before{499}, c.failing}.pay(t, store)
			require.ErrorIs(t, err, errDown)

			ran, _, err := c.retry(t, store)
			assert.ErrorContains(t, err, `"Amount" has no field, and the field "AmountMinor"`)
			assert.Empty(t, ran)

			_, out, err := release[before, before]{answer: before{499}}.pay(t, store)
			require.NoError(t, err)
			assert.Equal(t, "{500} {499}", out)
		})
	}
}
