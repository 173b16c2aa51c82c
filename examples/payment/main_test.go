package main

import (
	"context"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/examples/provider"
	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/internal/testing/dynamotest"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

const receipt = `{"chargeId": "ch_1", "amount": 4200, "currency": "EUR"}`

func setUp(t *testing.T) (lambda.Handler, *provider.Fake) {
	db, fake := dynamotest.New(t), new(provider.Fake)
	server := httptest.NewServer(fake)
	t.Cleanup(server.Close)
	return newHandler(dynamostore.New(db.Client, db.Table, nil), provider.Client{URL: server.URL}), fake
}

func event(t *testing.T, name string) []byte {
	data, err := os.ReadFile("../../testdata/events/" + name + ".json")
	require.NoError(t, err)
	return data
}

func TestARetryGetsTheReceiptAndAChangedAmountIsRefused(t *testing.T) {
	handler, fake := setUp(t)

	for _, name := range []string{"payment", "payment-retry"} {
		result, err := handler.Invoke(t.Context(), event(t, name))
		require.NoError(t, err)
		assert.JSONEq(t, receipt, string(result))
	}
	_, err := handler.Invoke(t.Context(), event(t, "payment-changed-amount"))

	assert.ErrorIs(t, err, idempotency.ErrMismatch)
	assert.Equal(t, 1, fake.Requests())
}

func TestADeclineIsReplayed(t *testing.T) {
	handler, fake := setUp(t)

	for range 2 {
		_, err := handler.Invoke(t.Context(), event(t, "payment-declined"))
		assert.ErrorContains(t, err, "card declined: insufficient funds")
	}
	assert.Equal(t, 1, fake.Requests())
}

func TestAPaymentWithoutAnIDIsNotCharged(t *testing.T) {
	handler, fake := setUp(t)

	_, err := handler.Invoke(t.Context(), event(t, "payment-without-id"))

	assert.ErrorIs(t, err, idempotency.ErrNoKey)
	assert.ErrorContains(t, err, "paymentId")
	assert.Zero(t, fake.Requests())
}

func TestAChargeWhoseAnswerWasLostIsNotMadeAgain(t *testing.T) {
	handler, fake := setUp(t)
	charged, _ := fake.StallNext()
	ctx, giveUp := context.WithCancel(t.Context())
	go func() { <-charged; giveUp() }()
	_, err := handler.Invoke(ctx, event(t, "payment"))
	require.ErrorIs(t, err, context.Canceled)

	result, err := handler.Invoke(t.Context(), event(t, "payment-retry"))

	require.NoError(t, err)
	assert.JSONEq(t, receipt, string(result))
	assert.Equal(t, 2, fake.Requests())
	assert.Len(t, fake.Charges(), 1)
}
