package httpsuite

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

func aRetryResumesAfterTheStepsThatAreDone(t *testing.T, start Front) {
	var charges, shipments atomic.Int32
	send := start(t, httpkey.Config{}, func(ctx context.Context, _ string) Response {
		charge, err := idempotency.Step(ctx, "charge", func(context.Context, string) (int32, error) { return charges.Add(1), nil })
		assert.NoError(t, err)
		if _, err = idempotency.Step(ctx, "ship", func(context.Context, string) (bool, error) {
			if shipments.Add(1) == 1 {
				return false, io.EOF
			}
			return true, nil
		}); err != nil {
			return Response{Status: http.StatusBadGateway}
		}
		return Response{Status: http.StatusCreated, Body: fmt.Sprint("charge ", charge)}
	})

	assert.Equal(t, http.StatusBadGateway, send(Request{Key: "k"}).Status)
	second := send(Request{Key: "k"})

	assert.Equal(t, "charge 1", second.Body)
	AssertReplay(t, second, send(Request{Key: "k"}))
	assert.EqualValues(t, 2, shipments.Load())
}

func aHandlerThatIgnoresAFailedCheckpointIsNotBelieved(t *testing.T, start Front) {
	for _, status := range []int{http.StatusOK, http.StatusPaymentRequired} {
		var runs atomic.Int32
		store := RefusingStore{Store: memstore.New(), Failure: persistence.ErrRejected}
		send := start(t, httpkey.Config{Store: store}, func(ctx context.Context, _ string) Response {
			_, err := idempotency.Step(ctx, "post", func(ctx context.Context, _ string) (int32, error) {
				return runs.Add(1), idempotency.Attach(ctx, "row")
			})
			assert.Error(t, err)
			return Response{Status: status}
		})
		for range 2 {
			AssertProblem(t, send(Request{Key: "k"}), http.StatusServiceUnavailable, "unavailable")
		}
		assert.EqualValues(t, 2, runs.Load())
	}
}
