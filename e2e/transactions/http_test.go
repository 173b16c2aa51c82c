package transactions_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/idempotency/phases"
)

// api serves a handler that turns a request's key into a status. It returns a
// function that posts a key, and gives the status that the client sees.
func (c *counters) api(handle func(ctx context.Context, key string) int) func(key string) int {
	protect := rig.Must(httpkey.Middleware(httpkey.Config{
		Name: "api", Store: c.store, Scope: httpkey.SingleCaller, Logger: slog.New(slog.DiscardHandler),
	}))(c.t)
	server := httptest.NewServer(protect(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(handle(r.Context(), r.Header.Get("Idempotency-Key")))
	})))
	c.t.Cleanup(server.Close)

	return func(key string) int {
		request := rig.Must(http.NewRequestWithContext(c.t.Context(), http.MethodPost, server.URL, nil))(c.t)
		request.Header.Set("Idempotency-Key", key)
		response := rig.Must(server.Client().Do(request))(c.t) //nolint:bodyclose // it is, through Must
		defer response.Body.Close()
		return response.StatusCode
	}
}

func TestAnHTTPHandlersWritesCommitOnceAndOnlyWithSuccess(t *testing.T) {
	onEachEmulator(t, func(t *testing.T, endpoint string) {
		for _, fault := range []rig.FaultKind{rig.Pass, rig.DropReply, rig.Conflict} {
			c := newCounters(t, endpoint)
			c.proxy.SetRule(eachWriteOnce(fault))
			post := c.api(func(ctx context.Context, key string) int {
				assert.NoError(t, idempotency.Attach(ctx, c.addOne(key)))
				if status, err := strconv.Atoi(key); err == nil {
					return status
				}
				assert.NoError(t, idempotency.Attach(ctx, c.mustExist("account")))
				return http.StatusCreated
			})

			for range 2 {
				assert.Equal(t, []int{201, 400, 503, 409}, []int{post("201"), post("400"), post("503"), post("unmet")}, fault)
				assert.Equal(t, map[string]string{"201": "1"}, c.values(), fault)
			}
		}
	})
}

func TestARequestInPhasesResumesAndRecordsADecline(t *testing.T) {
	onEachEmulator(t, func(t *testing.T, endpoint string) {
		c := newCounters(t, endpoint)
		var calls atomic.Int32
		pay := c.inPhases(func() error {
			if calls.Add(1) == 1 {
				return errors.New("no answer")
			}
			return idempotency.Final(errors.New("declined"))
		})
		post := c.api(func(ctx context.Context, key string) int {
			switch _, err := pay(ctx, key); {
			case phases.Retryable(err):
				return http.StatusServiceUnavailable
			case err != nil:
				return http.StatusPaymentRequired
			}
			return http.StatusCreated
		})

		assert.Equal(t, []int{503, 201, 201, 402, 402}, []int{post("a"), post("a"), post("a"), post("b"), post("b")})
		assert.Equal(t, map[string]string{"a opened": "1", "a settled": "1", "b opened": "1", "b settled": "1"}, c.values())
		assert.EqualValues(t, 2, calls.Load())
	})
}
