package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/events"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/examples/provider"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/internal/testing/dynamotest"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

func TestOnLambdaEachPaymentReachesTheProviderOnce(t *testing.T) {
	db, fake := dynamotest.New(t), new(provider.Fake)
	server := httptest.NewServer(fake)
	defer server.Close()
	handler, err := newAPI(dynamostore.New(db.Client, db.Table, nil), httpkey.IAMRole, provider.Client{URL: server.URL})
	require.NoError(t, err)

	for _, step := range []struct {
		event, body, replayed string
		status                int
	}{
		{"http", `"chargeId":"ch_1"`, "", 201},
		{"http-retry", `"chargeId":"ch_1"`, "true", 201},
		{"http-changed-amount", "key_reused", "", 422},
		{"http-declined", "insufficient funds", "", 402},
		{"http-declined", "insufficient funds", "true", 402},
	} {
		event, err := os.ReadFile("../../testdata/events/" + step.event + ".json")
		require.NoError(t, err)
		result, err := httpkey.Lambda(handler).Invoke(t.Context(), event)
		require.NoError(t, err)

		var got events.LambdaFunctionURLResponse
		require.NoError(t, json.Unmarshal(result, &got))
		assert.Equal(t, step.status, got.StatusCode, step.event)
		assert.Contains(t, got.Body, step.body)
		assert.Equal(t, step.replayed, got.Headers["Idempotent-Replayed"], step.event)
	}
	assert.Equal(t, 2, fake.Requests())
}

func TestAChargeWhoseAnswerWasLostIsNotMadeAgain(t *testing.T) {
	fake := new(provider.Fake)
	server := httptest.NewServer(fake)
	defer server.Close()
	handler, err := newAPI(memstore.New(), httpkey.SingleCaller, provider.Client{URL: server.URL})
	require.NoError(t, err)
	local := httptest.NewServer(handler)
	defer local.Close()
	charged, _ := fake.StallNext()
	go func() { <-charged; server.CloseClientConnections() }()

	client := http.Client{Transport: new(httpkey.Transport)}
	got, err := client.Post(local.URL+"/payments", "application/json", strings.NewReader(`{"card":"tok_visa","amount":1,"currency":"EUR"}`))

	require.NoError(t, err)
	defer got.Body.Close()
	assert.Equal(t, http.StatusCreated, got.StatusCode)
	assert.Equal(t, 2, fake.Requests())
	assert.Len(t, fake.Charges(), 1)
}
