package httpkey_test

import (
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	. "github.com/lambdaonce/lambdaonce/internal/testing/httpsuite"
)

func TestTransportGetsALostReplyWithoutASecondRun(t *testing.T) {
	var shop Orders
	h := Protect(t, httpkey.Config{}, App(func(ctx context.Context, body string) Response {
		assert.Equal(t, "streamed", body)
		return shop.Create(ctx, body)
	}))
	var requests atomic.Int32
	origin := StartServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch requests.Add(1) {
		case 1: // lost whole
			h.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		case 2: // lost halfway
			w.Header().Set("Content-Length", "1000")
		}
		h.ServeHTTP(w, r)
	}))
	client := http.Client{Transport: new(httpkey.Transport)}
	r := Request{}.Build(origin)
	send := func() Response {
		r.Body, r.GetBody, r.ContentLength = io.NopCloser(strings.NewReader("streamed")), nil, -1
		got, err := client.Do(r)
		require.NoError(t, err)
		defer got.Body.Close()
		return Received(t, got)
	}

	first := send()
	assert.Equal(t, []any{"order 1", true, int32(3)}, []any{first.Body, first.Replayed(), requests.Load()})
	assert.Equal(t, "order 2", send().Body, "a new request gets a new key")
}

func TestTransportRepeatsOnlyWithAKeyThatTheServerReads(t *testing.T) {
	for _, c := range []struct {
		name   string
		header http.Header
		want   string
	}{
		{"Idempotency-Key", http.Header{"Idempotency-Key": nil}, `^"\w{26}"$`}, // net/http's mark for a request that it may repeat
		{"Idempotency-Key", http.Header{"idempotency-key": {" "}}, `^"\w{26}"$`},
		{"Idempotency-Key", http.Header{"idempotency-key": {"mine"}}, "^mine$"},
		{"Idempotency-Key", http.Header{"x-idempotency-key": {"mine"}}, "^mine$"},
		{"Request-Id", http.Header{"Idempotency-Key": {"mine"}}, "^mine$"},
		{"Request-Id", http.Header{"Idempotency-Key": {"other"}, "Request-Id": {"mine"}}, "^mine$"},
	} {
		origin := StartServer(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			assert.Regexp(t, c.want, strings.Join(r.Header[c.name], ","), c.header)
		}))
		got, err := (&httpkey.Transport{Header: c.name}).RoundTrip(Request{Header: c.header}.Build(origin))
		require.NoError(t, err)
		got.Body.Close()
	}
}

// script is a server that gives its replies in turn, and then the last again.
type script struct {
	replies []scripted
	keys    []string
}

type scripted struct {
	status int // 0 never answers
	header http.Header
	err    error
}

func (s *script) RoundTrip(r *http.Request) (*http.Response, error) {
	next := s.replies[min(len(s.keys), len(s.replies)-1)]
	s.keys = append(s.keys, r.Header.Get("Idempotency-Key"))
	switch {
	case next.err != nil:
		return nil, next.err
	case next.status == 0:
		<-r.Context().Done()
		return nil, context.Cause(r.Context())
	}
	return &http.Response{StatusCode: next.status, Header: next.header, Body: http.NoBody}, nil
}

func TestWhatTransportRepeats(t *testing.T) {
	after := func(value string) http.Header { return http.Header{"Retry-After": {value}} }
	ok, down := scripted{status: 200}, scripted{status: 503}
	for name, c := range map[string]struct {
		Request
		replies       []scripted
		status, sends int // status 0 is an error
		atLeast       time.Duration
	}{
		"retryable statuses":  {Request{}, []scripted{{status: 409}, {status: 502}, down, {status: 504}, ok}, 200, 5, 0},
		"other statuses":      {Request{}, []scripted{{status: 500}}, 500, 1, 0},
		"a stored 409":        {Request{}, []scripted{{status: 409, header: http.Header{"Idempotent-Replayed": {"true"}}}}, 409, 1, 0},
		"until attempts end":  {Request{}, []scripted{down}, 503, 6, time.Second},
		"lost every time":     {Request{}, []scripted{{err: io.EOF}}, 0, 6, 0},
		"a hang":              {Request{}, []scripted{{}, ok}, 200, 2, 5 * time.Second},
		"a bad certificate":   {Request{}, []scripted{{err: new(tls.CertificateVerificationError)}}, 0, 1, 0},
		"Retry-After":         {Request{}, []scripted{{status: 409, header: after("7")}, ok}, 200, 2, 7 * time.Second},
		"Retry-After, a date": {Request{}, []scripted{{status: 503, header: after("Sat, 01 Jan 2000 00:00:09 GMT")}, ok}, 200, 2, 9 * time.Second},
		"too long a pause":    {Request{}, []scripted{{status: 503, header: after("99999999999999999999")}}, 503, 1, 0},
		"past the deadline":   {Request{}, []scripted{{status: 503, header: after("20")}}, 503, 2, 0},
		"a GET":               {Request{Method: "GET"}, []scripted{down}, 503, 1, 0},
		"a DELETE with a key": {Request{Method: "DELETE", Key: "mine"}, []scripted{down, ok}, 200, 2, 0},
		"a key of its own":    {Request{Key: "mine"}, []scripted{down, ok}, 200, 2, 0},
		"a GET, blank key":    {Request{Method: "GET", Header: http.Header{"Idempotency-Key": nil}}, []scripted{down}, 503, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server, began := &script{replies: c.replies}, time.Now()
				ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
				defer cancel()

				status := 0
				got, err := (&httpkey.Transport{Base: server, AttemptTimeout: 5 * time.Second}).RoundTrip(c.Build("").WithContext(ctx))
				if err == nil {
					status = got.StatusCode
					got.Body.Close()
				}

				assert.Equal(t, c.status, status)
				assert.Len(t, server.keys, c.sends)
				assert.GreaterOrEqual(t, time.Since(began), c.atLeast)
				want := c.Key
				if c.Method == "" && c.Key == "" {
					want = server.keys[0]
					assert.Regexp(t, `^"\w{26}"$`, want)
				}
				for _, key := range server.keys {
					assert.Equal(t, want, key)
				}
			})
		})
	}
}

func TestTransportStopsWhenTheCallerDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &script{replies: []scripted{{status: 503, header: http.Header{"Retry-After": {"30"}}}}}
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)

		_, err := (&httpkey.Transport{Base: server}).RoundTrip(Request{}.Build("").WithContext(ctx)) //nolint:bodyclose // It fails.

		assert.ErrorIs(t, err, context.Canceled)
		assert.Len(t, server.keys, 1)
	})
}

func TestTransportStreamsAReplyTooLargeToHold(t *testing.T) {
	const chunks = 31
	origin := StartServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		chunk := make([]byte, 1<<20)
		for range chunks {
			_, _ = w.Write(chunk)
		}
	}))
	got, err := new(httpkey.Transport).RoundTrip(Request{}.Build(origin))
	require.NoError(t, err)
	defer got.Body.Close()

	size, err := io.Copy(io.Discard, got.Body)

	require.NoError(t, err)
	assert.EqualValues(t, chunks<<20, size)
}
