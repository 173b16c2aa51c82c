package provider_test

import (
	"context"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/examples/provider"
)

var tenEuros = provider.Request{Card: "tok_visa", Amount: 1000, Currency: "EUR"}

func start(t *testing.T) (*provider.Fake, provider.Client) {
	fake := new(provider.Fake)
	server := httptest.NewServer(fake)
	t.Cleanup(server.Close)
	return fake, provider.Client{URL: server.URL}
}

func TestAKeyMovesMoneyOnce(t *testing.T) {
	fake, client := start(t)

	first, err := client.Charge(t.Context(), "k", tenEuros)
	require.NoError(t, err)
	again, err := client.Charge(t.Context(), "k", tenEuros)
	require.NoError(t, err)
	_, err = client.Charge(t.Context(), "k", provider.Request{Card: "tok_visa", Amount: 1, Currency: "EUR"})
	assert.ErrorContains(t, err, "used for another charge")
	_, err = client.Charge(t.Context(), "", tenEuros)
	assert.ErrorContains(t, err, "needs an Idempotency-Key")

	assert.Equal(t, first, again)
	assert.Equal(t, []provider.Charge{{ID: "ch_1", Request: tenEuros}}, fake.Charges())
	assert.Equal(t, 4, fake.Requests())
}

func TestADeclineMovesNoMoneyAndCanBeLookedUp(t *testing.T) {
	fake, client := start(t)
	declined := &provider.DeclinedError{Reason: "insufficient funds"}

	_, err := client.Charge(t.Context(), "k", provider.Request{Card: provider.DeclinedCard, Amount: 1, Currency: "EUR"})
	assert.Equal(t, declined, err)
	_, err = client.Lookup(t.Context(), "k")
	assert.Equal(t, declined, err)
	assert.Empty(t, fake.Charges())
}

func TestLookupFindsAChargeWhoseAnswerNeverCame(t *testing.T) {
	fake, client := start(t)
	const key = "a&b=c#d"
	_, err := client.Lookup(t.Context(), key)
	require.ErrorIs(t, err, provider.ErrNotFound)

	stalled, _ := fake.StallNext()
	ctx, hangUp := context.WithCancel(t.Context())
	go func() { <-stalled; hangUp() }()
	_, err = client.Charge(ctx, key, tenEuros)
	require.ErrorIs(t, err, context.Canceled)

	charge, err := client.Lookup(t.Context(), key)
	require.NoError(t, err)
	assert.Equal(t, provider.Charge{ID: "ch_1", Request: tenEuros}, charge)
}
