package dynamostore_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/internal/testing/dynamotest"
	"github.com/lambdaonce/lambdaonce/internal/testing/storebench"
	"github.com/lambdaonce/lambdaonce/persistence/dynamostore"
)

func TestACallCostsTwoRequestsAReplayOneAndTheCacheNone(t *testing.T) {
	db := dynamotest.New(t)
	db.ReturnRefusedItems()
	runs := 0
	instance := func() *idempotency.Func[string, int] {
		return idempotency.MustWrap(func(context.Context, string) (int, error) { runs++; return runs, nil },
			idempotency.Config{Name: "count", Store: dynamostore.New(db.Client, db.Table, nil), CacheBytes: 1 << 20})
	}
	requests := func(f *idempotency.Func[string, int]) map[string]int {
		response, err := f.Invoke(t.Context(), []byte(`"order-1"`))
		require.NoError(t, err)
		assert.Equal(t, "1", string(response))
		return db.TakeRequests()
	}

	first, second := instance(), instance()
	assert.Empty(t, db.TakeRequests(), "at start-up")
	assert.Equal(t, map[string]int{"PutItem": 2}, requests(first))
	assert.Equal(t, map[string]int{"PutItem": 1}, requests(second))
	assert.Empty(t, requests(first))
	assert.Empty(t, requests(second))
}

func BenchmarkCalls(b *testing.B) {
	db := dynamotest.New(b)
	storebench.Run(b, dynamostore.New(db.Client, db.Table, nil))
}
