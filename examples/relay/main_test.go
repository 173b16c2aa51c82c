package main

import (
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/examples/provider"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

func TestANewRowIsPublishedOnceAndAnExpiredOneIsNot(t *testing.T) {
	fake := new(provider.Fake)
	server := httptest.NewServer(fake)
	defer server.Close()
	handler, err := newHandler(memstore.New(), provider.Client{URL: server.URL})
	require.NoError(t, err)
	event, err := os.ReadFile("../../testdata/events/outbox.json")
	require.NoError(t, err)

	for range 2 {
		response, err := handler.Invoke(t.Context(), event)
		require.NoError(t, err)
		assert.NotContains(t, string(response), "itemIdentifier")
	}

	published, requests := fake.Accepted(provider.Events)
	assert.Equal(t, []string{`{"order":{"orderId":"o_1"},"type":"order placed"}`}, published)
	assert.Equal(t, 1, requests)
}
