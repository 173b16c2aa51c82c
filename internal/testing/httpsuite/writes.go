package httpsuite

import (
	"context"
	"errors"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/idempotency/idempotencytest"
	"github.com/lambdaonce/lambdaonce/persistence"
)

func attachedWritesCommitOnlyWithASuccess(t *testing.T, start Front) {
	store, contexts := idempotencytest.NewStore(), make(chan context.Context, 10)
	send := start(t, httpkey.Config{Store: store}, func(ctx context.Context, body string) Response {
		assert.NoError(t, idempotency.Attach(ctx, body))
		contexts <- ctx
		status, _ := strconv.Atoi(body)
		return Response{Status: status}
	})
	for _, status := range []string{"201", "201", "303", "400", "409", "500"} {
		assert.Equal(t, status, strconv.Itoa(send(Request{Key: status, Body: status}).Status))
	}
	assert.Equal(t, []string{"201", "303"}, idempotencytest.Committed[string](store))
	assert.ErrorContains(t, idempotency.Attach(<-contexts, "late"), "already returned")
}

func theClientGetsNoSuccessWhenTheWritesDoNotCommit(t *testing.T, start Front) {
	for _, c := range []struct {
		failure error
		Status  int
		code    string
	}{
		{&persistence.WriteError{Target: "Put on ledger", Reason: "ConditionalCheckFailed"}, 409, "write_conflict"},
		{persistence.ErrRejected, 503, "unavailable"},
	} {
		var shop Orders
		send := start(t, httpkey.Config{Store: RefusingStore{idempotencytest.NewStore(), c.failure}}, func(ctx context.Context, body string) Response {
			assert.NoError(t, idempotency.Attach(ctx, "row"))
			assert.ErrorContains(t, idempotency.Attach(ctx, "another"), "too many")
			answer := shop.Create(ctx, body)
			answer.Header.Set("Location", "/orders/1")
			return answer
		})
		for range 2 {
			got := send(Request{Key: "k"})
			AssertProblem(t, got, c.Status, c.code)
			assert.Empty(t, got.Header.Get("Location"))
			assert.NotContains(t, got.Body, "ledger")
		}
		assert.Equal(t, 2, shop.Count())
	}
}

// RefusingStore fails every transaction, and takes one write at most.
type RefusingStore struct {
	persistence.Store
	Failure error
}

func (RefusingStore) CheckWrites(_ string, writes []persistence.Write) error {
	if len(writes) > 1 {
		return errors.New("too many")
	}
	return nil
}

func (s RefusingStore) Commit(context.Context, persistence.Record, persistence.Condition, []persistence.Write) error {
	return s.Failure
}
