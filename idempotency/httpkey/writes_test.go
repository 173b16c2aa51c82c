package httpkey_test

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/idempotency/idempotencytest"
	"github.com/lambdaonce/lambdaonce/idempotency/phases"
	. "github.com/lambdaonce/lambdaonce/internal/testing/httpsuite"
)

func TestAttachFailsAtOnceOnAStoreWithoutTransactions(t *testing.T) {
	got := inMemory(t, httpkey.Config{}, func(ctx context.Context, _ string) Response {
		return Response{Status: http.StatusInternalServerError, Body: idempotency.Attach(ctx, "row").Error()}
	})(Request{Key: "k"})

	assert.Contains(t, got.Body, "has no transactions")
}

func TestPhasesSurviveACrashAtEveryStep(t *testing.T) {
	errDeclined := errors.New("declined")
	for card, want := range map[string]int{"good": http.StatusCreated, "bad": http.StatusPaymentRequired} {
		err := idempotencytest.CrashAtEveryStep(t.Context(), func(store *idempotencytest.Store) idempotencytest.Trial {
			charges := map[string]bool{}
			pay, err := phases.New(
				func(_ context.Context, tx *phases.Tx[string], card string) (string, error) {
					tx.Add("pending")
					return card, nil
				},
				func(ctx context.Context, key, card string) (string, error) {
					err := store.Effect(ctx, "charge", func() error { charges[key] = true; return nil })
					if err == nil && card == "bad" {
						err = idempotency.Final(errDeclined)
					}
					return "ch_1", err
				},
				func(context.Context, string, string) (phases.Finding[string], error) {
					return phases.NothingHappened[string](), nil
				},
				func(_ context.Context, tx *phases.Tx[string], _, charge string, failure error) (string, error) {
					tx.Add("settled")
					return charge, failure
				},
				phases.Config{Name: "pay"})
			require.NoError(t, err)
			h := Protect(t, httpkey.Config{Store: store}, App(func(ctx context.Context, card string) Response {
				switch _, err := pay(ctx, card); {
				case phases.Retryable(err):
					return Response{Status: http.StatusServiceUnavailable}
				case err != nil:
					return Response{Status: http.StatusPaymentRequired}
				}
				return Response{Status: http.StatusCreated}
			}))
			return idempotencytest.Trial{
				Deliver: func(ctx context.Context) error {
					if got := Serve(h, Request{Key: "k", Body: card}.Build("").WithContext(ctx)); got.Status != want {
						return errors.New(got.Body)
					}
					return nil
				},
				Check: func() error {
					assert.Equal(t, []string{"pending", "settled"}, idempotencytest.Committed[string](store))
					assert.Len(t, charges, 1)
					return nil
				},
			}
		})
		assert.NoError(t, err)
	}
}
