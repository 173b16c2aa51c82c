package httpkey_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/idempotency/idempotencytest"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

func TestAReplayHasTheSameStatusHeadersAndBytes(t *testing.T) {
	onEveryFront(t, func(t *testing.T, start front) {
		runs := 0
		send := start(t, httpkey.Config{}, func(_ context.Context, body string) response {
			runs++
			return response{http.StatusAccepted, http.Header{"Location": {"/orders/1"}, "Link": {"<a>", "<b>"}, "X-Empty": {""}}, body}
		})
		bodies := []string{"", `{"a": "<é>"}`, "\xff\x00\xfe", strings.Repeat("long ", 1000)}
		for i, body := range bodies {
			r := request{key: strconv.Itoa(i), body: body}
			first := send(r)

			assert.Equal(t, http.StatusAccepted, first.status)
			assert.Equal(t, body, first.body)
			assert.Equal(t, "<a>, <b>", strings.Join(first.header["Link"], ", "))
			assertReplay(t, first, send(r))
		}
		assert.Len(t, bodies, runs)
	})
}

func TestTheKeyIsReadInAnySpelling(t *testing.T) {
	onEveryFront(t, func(t *testing.T, start front) {
		send := start(t, httpkey.Config{Mode: httpkey.Optional}, new(orders).create)
		first := send(request{key: "k1"})
		for _, header := range []http.Header{
			{"idempotency-key": {"k1"}}, {"IDEMPOTENCY-KEY": {`"k1"`}}, {"x-idempotency-KEY": {" k1 "}},
			{"Idempotency-Key": {"k1", `"k1"`}, "X-Idempotency-Key": {"k1"}},
		} {
			assertReplay(t, first, send(request{header: header}))
		}
		assert.Equal(t, "order 2", send(request{key: "K1"}).body)
	})
}

func TestCallersWithOneKeyStayApart(t *testing.T) {
	onEveryFront(t, func(t *testing.T, start front) {
		send := start(t, httpkey.Config{Mode: httpkey.Hybrid}, new(orders).create)
		for range 2 {
			for i, r := range []request{
				{caller: "a", key: "bc"}, {caller: "b", key: "bc"}, {caller: "ab", key: "c"}, {caller: "a"}, {caller: "b"},
			} {
				assert.Equal(t, "order "+strconv.Itoa(i+1), send(r).body)
			}
		}
	})
}

func TestTenantsStayApart(t *testing.T) {
	h := protect(t, httpkey.Config{Scope: httpkey.SingleCaller}, app(new(orders).create))
	as := func(tenant string) string {
		ctx := lambdacontext.NewContext(t.Context(), &lambdacontext.LambdaContext{TenantID: tenant})
		return serve(h, request{key: "k"}.build("").WithContext(ctx)).body
	}
	assert.Equal(t, []string{"order 1", "order 2", "order 1"}, []string{as("a"), as("b"), as("a")})
}

func TestAKeyOnAnotherRequestIs422(t *testing.T) {
	onEveryFront(t, func(t *testing.T, start front) {
		var shop orders
		send := start(t, httpkey.Config{}, shop.create)
		first := send(request{key: "k", target: "/orders/1?a=1&b=x+y", body: `{"n":1,"m":2}`})
		for _, r := range []request{
			{key: "k", target: "/orders/2?a=1&b=x+y", body: `{"n":1,"m":2}`},
			{key: "k", target: "/orders/1?a=2&b=x+y", body: `{"n":1,"m":2}`},
			{key: "k", target: "/orders/1?a=1%26b%3Dx+y", body: `{"n":1,"m":2}`},
			{key: "k", target: "/orders/1?a=1&b=x+y", body: `{"n":9,"m":2}`},
			{key: "k", target: "/orders/1?a=1&b=x+y", body: `{"n":1,"m":2}`, method: http.MethodPatch},
		} {
			got := send(r)
			assertProblem(t, got, http.StatusUnprocessableEntity, "key_reused")
			assert.NotContains(t, got.body, first.body)
		}
		assertReplay(t, first, send(request{key: "k", target: "/%6Frders/1?b=x%20y&a=1", body: "{ \"m\": 2.0,\r\n\"n\": 1 }"}))
		assert.Equal(t, 1, shop.count())
	})
}

func TestAStatusThatInvitesARetryReleasesTheKey(t *testing.T) {
	onEveryFront(t, func(t *testing.T, start front) {
		var status int
		send := start(t, httpkey.Config{}, func(ctx context.Context, _ string) response {
			return response{status: status, body: "attempt " + strconv.Itoa(idempotency.AttemptFrom(ctx).Number)}
		})
		for want, statuses := range map[string][]int{
			"attempt 2": {401, 403, 408, 409, 425, 429, 500, 502, 503, 504},
			"attempt 1": {200, 201, 302, 400, 402, 404, 422},
		} {
			for _, status = range statuses {
				r := request{key: strconv.Itoa(status)}
				first, again := send(r), send(r)

				assert.Equal(t, []any{status, "attempt 1", status, want}, []any{first.status, first.body, again.status, again.body})
				assert.Equal(t, want == "attempt 1", again.replayed())
			}
		}
	})
}

func TestKeepChangesThePolicyButNeverRepeatsASuccess(t *testing.T) {
	send := inMemory(t, httpkey.Config{Keep: func(status int) bool { return status == 500 }}, func(_ context.Context, body string) response {
		status, _ := strconv.Atoi(body)
		return response{status: status}
	})
	for status, kept := range map[string]bool{"500": true, "400": false, "201": true} {
		send(request{key: status, body: status})
		assert.Equal(t, kept, send(request{key: status, body: status}).replayed(), status)
	}
}

func TestRefusalsRunNothingAndRevealNothing(t *testing.T) {
	const secret = "<script>secret"
	onEveryFront(t, func(t *testing.T, start front) {
		var shop orders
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
		}, shop.create)

		for _, c := range []struct {
			request
			status int
			code   string
		}{
			{request{body: secret}, 400, "key_missing"},
			{request{key: `"` + secret}, 400, "key_malformed"},
			{request{key: strings.Repeat("k", 256)}, 400, "key_malformed"},
			{request{header: http.Header{"Idempotency-Key": {""}}}, 400, "key_malformed"},
			{request{key: secret + ", other"}, 400, "key_conflict"},
			{request{key: secret, header: http.Header{"X-Idempotency-Key": {"other"}}}, 400, "key_conflict"},
			{request{key: "k", caller: "-"}, 401, "caller_unknown"},
			{request{key: "k", caller: secret}, 401, "caller_unknown"},
			{request{key: "k", body: strings.Repeat("x", 101)}, 413, "body_too_large"},
			{request{key: "k", body: gzipped(strings.Repeat("x", 101), 9), header: http.Header{"Content-Encoding": {"gzip"}}}, 413, "body_too_large"},
			{request{key: secret}, 503, "unavailable"},
		} {
			got := send(c.request)
			assertProblem(t, got, c.status, c.code)
			assert.NotRegexp(t, "secret|injected|api#", got.body)
			assert.Equal(t, c.status == 503, got.header.Get("Retry-After") == "1")
		}
		assert.Zero(t, shop.count())
		assert.Contains(t, log.String(), "the store failed")
		assert.NotContains(t, log.String(), "secret")
		assert.Equal(t, "order 1", send(request{key: strings.Repeat("k", 255), body: strings.Repeat("x", 100)}).body)
	})
}

func TestADuplicateOfARunningRequestIs409(t *testing.T) {
	onEveryFront(t, func(t *testing.T, start front) {
		var send client
		send = start(t, httpkey.Config{}, func(context.Context, string) response {
			duplicate := send(request{key: "k"})
			assertProblem(t, duplicate, http.StatusConflict, "in_progress")
			assert.Equal(t, "1", duplicate.header.Get("Retry-After"))
			assertProblem(t, send(request{key: "k", body: "1"}), http.StatusUnprocessableEntity, "key_reused")
			return response{status: http.StatusCreated}
		})
		assert.Equal(t, http.StatusCreated, send(request{key: "k"}).status)
	})
}

func TestDuplicatesCanWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var shop orders
		send := inMemory(t, httpkey.Config{Wait: 5 * time.Second}, func(ctx context.Context, body string) response {
			time.Sleep(2 * time.Second)
			return shop.create(ctx, body)
		})
		var clients sync.WaitGroup
		for range 20 {
			clients.Go(func() { assert.Equal(t, "order 1", send(request{key: "k"}).body) })
		}
		clients.Wait()
	})
}

func TestOtherMethodsPassThroughUnlessConfigured(t *testing.T) {
	onEveryFront(t, func(t *testing.T, start front) {
		send := start(t, httpkey.Config{}, new(orders).create)
		for i, method := range []string{"GET", "GET", "PUT", "PUT", "DELETE"} {
			assert.Equal(t, "order "+strconv.Itoa(i+1), send(request{method: method, key: `"`}).body)
		}

		send = start(t, httpkey.Config{Methods: []string{"delete"}, Headers: []string{"Request-Id"}}, new(orders).create)
		r := request{method: "DELETE", header: http.Header{"request-id": {"k"}}}
		assertReplay(t, send(r), send(r))
		assert.Contains(t, send(request{method: "DELETE", key: "k"}).body, "Send the header Request-Id")
		assert.Equal(t, "order 2", send(request{}).body)
	})
}

func TestOptionalModeRunsAKeylessRequestAndReportsIt(t *testing.T) {
	var outcomes []idempotency.Outcome
	send := inMemory(t, httpkey.Config{Mode: httpkey.Optional, Observer: func(_ context.Context, e idempotency.Event) {
		outcomes = append(outcomes, e.Outcome)
	}}, new(orders).create)

	assert.Equal(t, []string{"order 1", "order 2"}, []string{send(request{}).body, send(request{}).body})
	assert.Contains(t, send(request{key: "k", header: http.Header{"x-idempotency-key": {`"`}}}).body, "The X-Idempotency-Key header cannot")
	assertReplay(t, send(request{key: "k"}), send(request{key: "k"}))
	assert.Equal(t, []idempotency.Outcome{"unprotected", "unprotected", "refused", "completed", "replayed"}, outcomes)
}

func TestADerivedKeyIsShortLivedAndThenANewPurchase(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		send := inMemory(t, httpkey.Config{Mode: httpkey.Hybrid}, func(ctx context.Context, _ string) response {
			return response{status: http.StatusOK, body: idempotency.AttemptFrom(ctx).DownstreamKey("charge")}
		})
		keyless, keyed := request{body: `{"sku":1}`}, request{key: "k", body: `{"sku":1}`}
		first, firstKeyed := send(keyless), send(keyed)
		assert.False(t, send(request{body: `{"sku":2}`}).replayed())

		time.Sleep(4 * time.Minute)
		assertReplay(t, first, send(keyless))

		time.Sleep(2 * time.Minute)
		assert.NotEqual(t, first.body, send(keyless).body, "the provider would take it for the first purchase")
		assertReplay(t, firstKeyed, send(keyed))
	})
}

func TestASelectedKeyLastsForTTLUnlessDerivedTTLIsSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for lasts, config := range map[time.Duration]httpkey.Config{
			24 * time.Hour: {}, 72 * time.Hour: {TTL: 72 * time.Hour}, time.Hour: {TTL: 72 * time.Hour, DerivedTTL: time.Hour},
		} {
			config.Mode, config.KeyPath = httpkey.Hybrid, "id"
			send, r := inMemory(t, config, new(orders).create), request{body: `{"id":1}`}
			first := send(r)
			time.Sleep(lasts - time.Minute)
			assertReplay(t, first, send(r))
			time.Sleep(2 * time.Minute)
			assert.Equal(t, "order 2", send(r).body)
		}
	})
}

func TestKeyPathDerivesTheKeyFromPartOfTheBody(t *testing.T) {
	onEveryFront(t, func(t *testing.T, start front) {
		var shop orders
		send := start(t, httpkey.Config{Mode: httpkey.Hybrid, KeyPath: "order.id"}, shop.create)
		const body = `{"order":{"id":7},"amount":1}`

		assertReplay(t, send(request{body: body}), send(request{body: `{"amount":1,"order":{"id":7}}`}))
		assertProblem(t, send(request{body: `{"order":{"id":7},"amount":2}`}), 422, "key_reused")
		assert.Equal(t, "order 2", send(request{body: body, target: "/refunds"}).body)
		for _, body := range []string{"", "id=7", `{"order":{}}`, `{"order":{"id":7,"ID":8}}`} {
			got := send(request{body: body})
			assertProblem(t, got, 400, "key_missing")
			assert.Contains(t, got.body, "order.id")
		}
		assert.Equal(t, "order 3", send(request{key: "k", body: "id=7"}).body)
	})
}

func TestAPanicGoesUpAndAbandonsTheAttempt(t *testing.T) {
	crashOnce := func(ctx context.Context, _ string) response {
		if !idempotency.AttemptFrom(ctx).Uncertain {
			panic("boom")
		}
		return response{status: http.StatusCreated}
	}
	send, held := inMemory(t, httpkey.Config{}, crashOnce), inMemory(t, httpkey.Config{HoldAbandoned: true}, crashOnce)

	assert.PanicsWithValue(t, "boom", func() { send(request{key: "k"}) })
	assert.PanicsWithValue(t, "boom", func() { held(request{key: "k"}) })

	assert.Equal(t, http.StatusCreated, send(request{key: "k"}).status)
	assertProblem(t, held(request{key: "k"}), http.StatusInternalServerError, "outcome_unknown")
}

func TestHoldAbandonedHoldsTheKeyAfterAny5xx(t *testing.T) {
	onEveryFront(t, func(t *testing.T, start front) {
		send := start(t, httpkey.Config{HoldAbandoned: true}, func(_ context.Context, body string) response {
			status, _ := strconv.Atoi(body)
			return response{status: status}
		})
		for _, status := range []int{401, 403, 408, 409, 425, 429, 500, 502, 503, 504} {
			r := request{key: strconv.Itoa(status), body: strconv.Itoa(status)}
			assert.Equal(t, status, send(r).status)
			if again := send(r); status >= 500 {
				assertProblem(t, again, http.StatusInternalServerError, "outcome_unknown")
			} else {
				assert.Equal(t, []any{status, false}, []any{again.status, again.replayed()})
			}
		}
	})
}

func TestHoldAbandonedHoldsTheKeyWhenInnerMiddlewareTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Minute) })
		h := protect(t, httpkey.Config{HoldAbandoned: true}, http.TimeoutHandler(slow, time.Second, ""))

		assert.Equal(t, http.StatusServiceUnavailable, serve(h, request{key: "k"}.build("")).status)
		time.Sleep(time.Hour)
		assertProblem(t, serve(h, request{key: "k"}.build("")), http.StatusInternalServerError, "outcome_unknown")
	})
}

func TestSwitchingProtectionOffWaivesOnlyTheKey(t *testing.T) {
	t.Setenv("POWERTOOLS_IDEMPOTENCY_DISABLED", "true")
	send := inMemory(t, httpkey.Config{}, func(_ context.Context, body string) response { return response{status: 200, body: body} })

	assert.Equal(t, "1", send(request{body: "1"}).body)
	assertProblem(t, send(request{key: "k", caller: " "}), http.StatusUnauthorized, "caller_unknown")
}

func TestABadConfigNamesItsField(t *testing.T) {
	for field, spoil := range map[string]func(*httpkey.Config){
		"Name":             func(c *httpkey.Config) { c.Name = "" },
		"Store":            func(c *httpkey.Config) { c.Store = nil },
		"Scope":            func(c *httpkey.Config) { c.Scope = nil },
		"Mode":             func(c *httpkey.Config) { c.Mode = 3 },
		"Headers":          func(c *httpkey.Config) { c.Headers = []string{"Request Id"} },
		"Methods":          func(c *httpkey.Config) { c.Methods = []string{"POST,PUT"} },
		"KeyPath: only":    func(c *httpkey.Config) { c.KeyPath = "id" },
		"KeyPath":          func(c *httpkey.Config) { c.Mode, c.KeyPath = httpkey.Hybrid, "[0" },
		"TTL":              func(c *httpkey.Config) { c.TTL = 3600 },
		"DerivedTTL: only": func(c *httpkey.Config) { c.DerivedTTL = time.Minute },
		"DerivedTTL":       func(c *httpkey.Config) { c.Mode, c.DerivedTTL = httpkey.Hybrid, 60 },
		"MaxBodyBytes":     func(c *httpkey.Config) { c.MaxBodyBytes = -1 },
		"MaxResponseBytes": func(c *httpkey.Config) { c.MaxResponseBytes = 1 << 30 },
	} {
		config := httpkey.Config{Name: "api", Store: memstore.New(), Scope: httpkey.SingleCaller}
		spoil(&config)
		_, err := httpkey.Middleware(config)
		assert.ErrorContains(t, err, "Config."+field)
	}
	_, err := httpkey.ALB(nil, withDefaults(httpkey.Config{}))
	require.ErrorContains(t, err, "the handler is nil")
}
