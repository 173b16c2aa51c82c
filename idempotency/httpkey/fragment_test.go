package httpkey_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/idempotency/idempotencytest"
	. "github.com/lambdaonce/lambdaonce/internal/testing/httpsuite"
)

func TestABodyThatIsShortOfItsContentLengthIsNoSuccess(t *testing.T) {
	store, bodies := idempotencytest.NewStore(), []string{"wh", "whole"}
	h := Protect(t, httpkey.Config{Store: store}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.NoError(t, idempotency.Attach(r.Context(), bodies[0]))
		w.Header().Set("Content-Length", "5")
		_, _ = io.WriteString(w, bodies[0])
		bodies = bodies[1:]
	}))

	AssertProblem(t, Serve(h, Request{Key: "k"}.Build("")), http.StatusInternalServerError, "internal")
	assert.Equal(t, "whole", Serve(h, Request{Key: "k"}.Build("")).Body)
	assert.Equal(t, []string{"whole"}, idempotencytest.Committed[string](store))
}

func TestOnLambdaAProxysUpstreamThatBreaksOffIsNoSuccess(t *testing.T) {
	var sent atomic.Bool
	upstream, err := url.Parse(StartServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "wh")
		if !sent.Swap(true) {
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, "ole")
	})))
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(upstream)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	h := httpkey.Lambda(Protect(t, httpkey.Config{}, proxy))
	event := []byte(`{"httpMethod":"POST","path":"/orders","headers":{"Idempotency-Key":"k","X-Account":"alice"}}`)

	_, err = h.Invoke(t.Context(), event)
	assert.ErrorContains(t, err, "aborted its response")

	again, err := h.Invoke(t.Context(), event)
	require.NoError(t, err)
	assert.Contains(t, string(again), `"body":"whole"`)
}
