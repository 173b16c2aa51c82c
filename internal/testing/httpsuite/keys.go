package httpsuite

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/idempotency/idempotencytest"
)

func theKeyIsReadInAnySpelling(t *testing.T, start Front) {
	send := start(t, httpkey.Config{Mode: httpkey.Optional}, new(Orders).Create)
	first := send(Request{Key: "k1"})
	for _, header := range []http.Header{
		{"idempotency-key": {"k1"}}, {"IDEMPOTENCY-KEY": {`"k1"`}}, {"x-idempotency-KEY": {" k1 "}},
		{"Idempotency-Key": {"k1", `"k1"`}, "X-Idempotency-Key": {"k1"}},
	} {
		AssertReplay(t, first, send(Request{Header: header}))
	}
	assert.Equal(t, "order 2", send(Request{Key: "K1"}).Body)
}

func callersWithOneKeyStayApart(t *testing.T, start Front) {
	send := start(t, httpkey.Config{Mode: httpkey.Hybrid}, new(Orders).Create)
	for range 2 {
		for i, r := range []Request{
			{Caller: "a", Key: "bc"}, {Caller: "b", Key: "bc"}, {Caller: "ab", Key: "c"}, {Caller: "a"}, {Caller: "b"},
		} {
			assert.Equal(t, "order "+strconv.Itoa(i+1), send(r).Body)
		}
	}
}

func aKeyOnAnotherRequestIs422(t *testing.T, start Front) {
	var shop Orders
	send := start(t, httpkey.Config{}, shop.Create)
	first := send(Request{Key: "k", Target: "/orders/1?a=1&b=x+y", Body: `{"n":1,"m":2}`})
	for _, r := range []Request{
		{Key: "k", Target: "/orders/2?a=1&b=x+y", Body: `{"n":1,"m":2}`},
		{Key: "k", Target: "/orders/1?a=2&b=x+y", Body: `{"n":1,"m":2}`},
		{Key: "k", Target: "/orders/1?a=1%26b%3Dx+y", Body: `{"n":1,"m":2}`},
		{Key: "k", Target: "/orders/1?a=1&b=x+y", Body: `{"n":9,"m":2}`},
		{Key: "k", Target: "/orders/1?a=1&b=x+y", Body: `{"n":1,"m":2}`, Method: http.MethodPatch},
	} {
		got := send(r)
		AssertProblem(t, got, http.StatusUnprocessableEntity, "key_reused")
		assert.NotContains(t, got.Body, first.Body)
	}
	AssertReplay(t, first, send(Request{Key: "k", Target: "/%6Frders/1?b=x%20y&a=1", Body: "{ \"m\": 2.0,\r\n\"n\": 1 }"}))
	assert.Equal(t, 1, shop.Count())
}

func refusalsRunNothingAndRevealNothing(t *testing.T, start Front) {
	const secret = "<script>secret"
	var shop Orders
	var log bytes.Buffer
	store := idempotencytest.NewStore()
	store.Inject(1, idempotencytest.Fail)
	send := start(t, httpkey.Config{
		Store: store, MaxBodyBytes: 100, Logger: slog.New(slog.NewTextHandler(&log, nil)),
		Scope: func(r *http.Request) (string, error) {
			if caller := r.Header.Get("X-Account"); caller != secret {
				return strings.Trim(caller, "-"), nil
			}
			return "alice", errors.New("bad token " + secret)
		},
	}, shop.Create)

	for _, c := range []struct {
		Request
		Status int
		code   string
	}{
		{Request{Body: secret}, 400, "key_missing"},
		{Request{Key: `"` + secret}, 400, "key_malformed"},
		{Request{Key: strings.Repeat("k", 256)}, 400, "key_malformed"},
		{Request{Header: http.Header{"Idempotency-Key": {""}}}, 400, "key_malformed"},
		{Request{Key: secret + ", other"}, 400, "key_conflict"},
		{Request{Key: secret, Header: http.Header{"X-Idempotency-Key": {"other"}}}, 400, "key_conflict"},
		{Request{Key: "k", Caller: "-"}, 401, "caller_unknown"},
		{Request{Key: "k", Caller: secret}, 401, "caller_unknown"},
		{Request{Key: "k", Body: strings.Repeat("x", 101)}, 413, "body_too_large"},
		{Request{Key: "k", Body: Gzipped(strings.Repeat("x", 101), 9), Header: http.Header{"Content-Encoding": {"gzip"}}}, 413, "body_too_large"},
		{Request{Key: secret}, 503, "unavailable"},
	} {
		got := send(c.Request)
		AssertProblem(t, got, c.Status, c.code)
		assert.NotRegexp(t, "secret|injected|api#", got.Body)
		assert.Equal(t, c.Status == 503, got.Header.Get("Retry-After") == "1")
	}
	assert.Zero(t, shop.Count())
	assert.Contains(t, log.String(), "the store failed")
	assert.NotContains(t, log.String(), "secret")
	assert.Equal(t, "order 1", send(Request{Key: strings.Repeat("k", 255), Body: strings.Repeat("x", 100)}).Body)
}

func aDuplicateOfARunningRequestIs409(t *testing.T, start Front) {
	var send Client
	send = start(t, httpkey.Config{}, func(context.Context, string) Response {
		duplicate := send(Request{Key: "k"})
		AssertProblem(t, duplicate, http.StatusConflict, "in_progress")
		assert.Equal(t, "1", duplicate.Header.Get("Retry-After"))
		AssertProblem(t, send(Request{Key: "k", Body: "1"}), http.StatusUnprocessableEntity, "key_reused")
		return Response{Status: http.StatusCreated}
	})
	assert.Equal(t, http.StatusCreated, send(Request{Key: "k"}).Status)
}

func otherMethodsPassThroughUnlessConfigured(t *testing.T, start Front) {
	send := start(t, httpkey.Config{}, new(Orders).Create)
	for i, method := range []string{"GET", "GET", "PUT", "PUT", "DELETE"} {
		assert.Equal(t, "order "+strconv.Itoa(i+1), send(Request{Method: method, Key: `"`}).Body)
	}

	send = start(t, httpkey.Config{Methods: []string{"delete"}, Headers: []string{"Request-Id"}}, new(Orders).Create)
	r := Request{Method: "DELETE", Header: http.Header{"request-id": {"k"}}}
	AssertReplay(t, send(r), send(r))
	assert.Contains(t, send(Request{Method: "DELETE", Key: "k"}).Body, "Send the header Request-Id")
	assert.Equal(t, "order 2", send(Request{}).Body)
}

func keyPathDerivesTheKeyFromPartOfTheBody(t *testing.T, start Front) {
	var shop Orders
	send := start(t, httpkey.Config{Mode: httpkey.Hybrid, KeyPath: "order.id"}, shop.Create)
	const body = `{"order":{"id":7},"amount":1}`

	AssertReplay(t, send(Request{Body: body}), send(Request{Body: `{"amount":1,"order":{"id":7}}`}))
	AssertProblem(t, send(Request{Body: `{"order":{"id":7},"amount":2}`}), 422, "key_reused")
	assert.Equal(t, "order 2", send(Request{Body: body, Target: "/refunds"}).Body)
	for _, body := range []string{"", "id=7", `{"order":{}}`, `{"order":{"id":7,"ID":8}}`} {
		got := send(Request{Body: body})
		AssertProblem(t, got, 400, "key_missing")
		assert.Contains(t, got.Body, "order.id")
	}
	assert.Equal(t, "order 3", send(Request{Key: "k", Body: "id=7"}).Body)
}

func pathsThatDifferOnceDecodedAreDifferentRequests(t *testing.T, start Front) {
	send := start(t, httpkey.Config{}, new(Orders).Create)
	AssertReplay(t, send(Request{Key: "k", Target: "/codes/10A"}), send(Request{Key: "k", Target: "/codes/10%41"}))
	AssertProblem(t, send(Request{Key: "k", Target: "/codes/10%2541"}), http.StatusUnprocessableEntity, "key_reused")
}

func aKeylessRequestInOptionalModeHasDownstreamKeysOfItsOwn(t *testing.T, start Front) {
	send := start(t, httpkey.Config{Mode: httpkey.Optional}, func(ctx context.Context, _ string) Response {
		key, err := idempotency.Step(ctx, "charge", func(_ context.Context, key string) (string, error) { return key, nil })
		assert.NoError(t, err)
		assert.Equal(t, idempotency.AttemptFrom(ctx).DownstreamKey("charge"), key)
		return Response{Status: http.StatusCreated, Body: key}
	})
	first, second := send(Request{}), send(Request{})
	assert.Equal(t, http.StatusCreated, first.Status)
	assert.NotEqual(t, first.Body, second.Body)
}
