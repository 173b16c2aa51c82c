package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/examples/provider"
	"github.com/lambdaonce/lambdaonce/idempotency/idempotencytest"
)

// booked sums up the committed writes: an entry's status, or what a balance gained.
func booked(store *idempotencytest.Store) (summary []string) {
	for _, write := range idempotencytest.Committed[types.TransactWriteItem](store) {
		if write.Put != nil {
			summary = append(summary, write.Put.Item["status"].(*types.AttributeValueMemberS).Value)
		} else {
			summary = append(summary, "+"+write.Update.ExpressionAttributeValues[":amount"].(*types.AttributeValueMemberN).Value)
		}
	}
	return summary
}

// serve makes each request to the provider a step, before and after which the
// function can crash.
func serve(t *testing.T, store *idempotencytest.Store, fake *provider.Fake) provider.Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = store.Effect(r.Context(), r.Method+" "+r.URL.Path, func() error { fake.ServeHTTP(w, r); return nil })
	}))
	t.Cleanup(server.Close)
	return provider.Client{URL: server.URL}
}

func TestACrashAnywhereLeavesOneRequestAndOneEntry(t *testing.T) {
	for _, test := range []struct {
		event, answer string
		booked        []string
	}{
		{"ledger", `{"chargeId":"ch_1","amount":2500,"currency":"EUR"}`, []string{"pending", "paid", "+2500"}},
		{"ledger-declined", "card declined: insufficient funds", []string{"pending", "declined"}},
	} {
		t.Run(test.event, func(t *testing.T) {
			event, err := os.ReadFile("../../testdata/events/" + test.event + ".json")
			require.NoError(t, err)

			assert.NoError(t, idempotencytest.CrashAtEveryStep(t.Context(), func(store *idempotencytest.Store) idempotencytest.Trial {
				fake := new(provider.Fake)
				handler, err := newHandler(store, ledger{table: "ledger", provider: serve(t, store, fake)})
				require.NoError(t, err)
				return idempotencytest.Trial{
					Deliver: func(ctx context.Context) error {
						result, err := handler.Invoke(ctx, event)
						if answer := fmt.Sprint(string(result), err); !strings.Contains(answer, test.answer) {
							return fmt.Errorf("the answer is %s", answer)
						}
						return nil
					},
					Check: func() error {
						if fake.Requests() != 1 || !slices.Equal(booked(store), test.booked) {
							return fmt.Errorf("%d requests, booked %v", fake.Requests(), booked(store))
						}
						return nil
					},
				}
			}))
		})
	}
}

func TestAnIncompletePaymentIsNeitherBookedNorCharged(t *testing.T) {
	store, fake := idempotencytest.NewStore(), new(provider.Fake)
	handler, err := newHandler(store, ledger{table: "ledger", provider: serve(t, store, fake)})
	require.NoError(t, err)

	_, err = handler.Invoke(t.Context(), []byte(`{"userId": "u", "paymentId": "p", "card": "tok_visa", "amount": -5, "currency": "EUR"}`))

	assert.ErrorContains(t, err, "positive amount")
	assert.Empty(t, booked(store))
	assert.Zero(t, fake.Requests())
}

func TestACurrencyHasOneBalanceHoweverItIsSpelled(t *testing.T) {
	store := idempotencytest.NewStore()
	handler, err := newHandler(store, ledger{table: "ledger", provider: serve(t, store, new(provider.Fake))})
	require.NoError(t, err)

	_, err = handler.Invoke(t.Context(), []byte(`{"userId": "u", "paymentId": "p", "card": "tok_visa", "amount": 5, "currency": "eur "}`))

	require.NoError(t, err)
	writes := idempotencytest.Committed[types.TransactWriteItem](store)
	assert.Equal(t, text("balance#EUR"), writes[len(writes)-1].Update.Key["entry"])
}
