package httpkey_test

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/idempotency/idempotencytest"
	"github.com/lambdaonce/lambdaonce/idempotency/phases"
	"github.com/lambdaonce/lambdaonce/persistence"
)

func TestAttachedWritesCommitOnlyWithASuccess(t *testing.T) {
	onEveryFront(t, func(t *testing.T, start front) {
		store, contexts := idempotencytest.NewStore(), make(chan context.Context, 10)
		send := start(t, httpkey.Config{Store: store}, func(ctx context.Context, body string) response {
			assert.NoError(t, idempotency.Attach(ctx, body))
			contexts <- ctx
			status, _ := strconv.Atoi(body)
			return response{status: status}
		})
		for _, status := range []string{"201", "201", "303", "400", "409", "500"} {
			assert.Equal(t, status, strconv.Itoa(send(request{key: status, body: status}).status))
		}
		assert.Equal(t, []string{"201", "303"}, idempotencytest.Committed[string](store))
		assert.ErrorContains(t, idempotency.Attach(<-contexts, "late"), "already returned")
	})
}

// refusingStore fails every transaction, and takes one write at most.
type refusingStore struct {
	persistence.Store
	failure error
}

func (refusingStore) CheckWrites(_ string, writes []persistence.Write) error {
	if len(writes) > 1 {
		return errors.New("too many")
	}
	return nil
}

func (s refusingStore) Commit(context.Context, persistence.Record, persistence.Condition, []persistence.Write) error {
	return s.failure
}

func TestTheClientGetsNoSuccessWhenTheWritesDoNotCommit(t *testing.T) {
	onEveryFront(t, func(t *testing.T, start front) {
		for _, c := range []struct {
			failure error
			status  int
			code    string
		}{
			{&persistence.WriteError{Target: "Put on ledger", Reason: "ConditionalCheckFailed"}, 409, "write_conflict"},
			{persistence.ErrRejected, 503, "unavailable"},
		} {
			var shop orders
			send := start(t, httpkey.Config{Store: refusingStore{idempotencytest.NewStore(), c.failure}}, func(ctx context.Context, body string) response {
				assert.NoError(t, idempotency.Attach(ctx, "row"))
				assert.ErrorContains(t, idempotency.Attach(ctx, "another"), "too many")
				answer := shop.create(ctx, body)
				answer.header.Set("Location", "/orders/1")
				return answer
			})
			for range 2 {
				got := send(request{key: "k"})
				assertProblem(t, got, c.status, c.code)
				assert.Empty(t, got.header.Get("Location"))
				assert.NotContains(t, got.body, "ledger")
			}
			assert.Equal(t, 2, shop.count())
		}
	})
}

func TestAttachFailsAtOnceOnAStoreWithoutTransactions(t *testing.T) {
	got := inMemory(t, httpkey.Config{}, func(ctx context.Context, _ string) response {
		return response{status: http.StatusInternalServerError, body: idempotency.Attach(ctx, "row").Error()}
	})(request{key: "k"})

	assert.Contains(t, got.body, "has no transactions")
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
			h := protect(t, httpkey.Config{Store: store}, app(func(ctx context.Context, card string) response {
				switch _, err := pay(ctx, card); {
				case phases.Retryable(err):
					return response{status: http.StatusServiceUnavailable}
				case err != nil:
					return response{status: http.StatusPaymentRequired}
				}
				return response{status: http.StatusCreated}
			}))
			return idempotencytest.Trial{
				Deliver: func(ctx context.Context) error {
					if got := serve(h, request{key: "k", body: card}.build("").WithContext(ctx)); got.status != want {
						return errors.New(got.body)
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
