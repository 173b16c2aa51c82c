package httpsuite

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

func aReplayHasTheSameStatusHeadersAndBytes(t *testing.T, start Front) {
	runs := 0
	send := start(t, httpkey.Config{}, func(_ context.Context, body string) Response {
		runs++
		return Response{Status: http.StatusAccepted, Header: http.Header{"Location": {"/orders/1"}, "Link": {"<a>", "<b>"}, "X-Empty": {""}}, Body: body}
	})
	bodies := []string{"", `{"a": "<é>"}`, "\xff\x00\xfe", strings.Repeat("long ", 1000)}
	for i, body := range bodies {
		r := Request{Key: strconv.Itoa(i), Body: body}
		first := send(r)

		assert.Equal(t, http.StatusAccepted, first.Status)
		assert.Equal(t, body, first.Body)
		assert.Equal(t, "<a>, <b>", strings.Join(first.Header["Link"], ", "))
		AssertReplay(t, first, send(r))
	}
	assert.Len(t, bodies, runs)
}

func aStatusThatInvitesARetryReleasesTheKey(t *testing.T, start Front) {
	var status int
	send := start(t, httpkey.Config{}, func(ctx context.Context, _ string) Response {
		return Response{Status: status, Body: "attempt " + strconv.Itoa(idempotency.AttemptFrom(ctx).Number)}
	})
	for want, statuses := range map[string][]int{
		"attempt 2": {401, 403, 408, 409, 425, 429, 500, 502, 503, 504},
		"attempt 1": {200, 201, 302, 400, 402, 404, 422},
	} {
		for _, status = range statuses {
			r := Request{Key: strconv.Itoa(status)}
			first, again := send(r), send(r)

			assert.Equal(t, []any{status, "attempt 1", status, want}, []any{first.Status, first.Body, again.Status, again.Body})
			assert.Equal(t, want == "attempt 1", again.Replayed())
		}
	}
}

func holdAbandonedHoldsTheKeyAfterA5xxOrATimeout(t *testing.T, start Front) {
	send := start(t, httpkey.Config{HoldAbandoned: true}, func(_ context.Context, body string) Response {
		status, _ := strconv.Atoi(body)
		return Response{Status: status}
	})
	for _, status := range []int{401, 403, 408, 409, 425, 429, 500, 502, 503, 504} {
		r := Request{Key: strconv.Itoa(status), Body: strconv.Itoa(status)}
		assert.Equal(t, status, send(r).Status)
		if again := send(r); status >= 500 || status == 408 {
			AssertProblem(t, again, http.StatusInternalServerError, "outcome_unknown")
		} else {
			assert.Equal(t, []any{status, false}, []any{again.Status, again.Replayed()})
		}
	}
}

func cookiesAndHopByHopHeadersAreNotStored(t *testing.T, start Front) {
	store, key := memstore.New(), make(chan string, 1)
	send := start(t, httpkey.Config{Store: store}, func(ctx context.Context, _ string) Response {
		key <- idempotency.AttemptFrom(ctx).Key
		return Response{Status: http.StatusOK, Header: http.Header{
			"Set-Cookie": {"session=private"}, "set-cookie2": {"private"}, "Keep-Alive": {"private"},
			"Connection": {"x-hop, close"}, "X-Hop": {"private"}, "Etag": {"kept"},
		}}
	})
	assert.Equal(t, "session=private", send(Request{Key: "k"}).Header.Get("Set-Cookie"))

	again := send(Request{Key: "k"}).Header
	again.Del("Content-Length")
	assert.Equal(t, http.Header{"Etag": {"kept"}, "Idempotent-Replayed": {"true"}}, again)
	record, err := store.Get(t.Context(), <-key)
	require.NoError(t, err)
	assert.NotContains(t, string(record.Data), "private")
}

func aCompressedResponseIsInflatedForARetryThatCannotReadIt(t *testing.T, start Front) {
	send := start(t, httpkey.Config{}, func(context.Context, string) Response {
		return Response{Status: http.StatusOK, Header: http.Header{"Content-Encoding": {"gzip"}, "Content-Type": {"text/plain"}}, Body: Gzipped("receipt", 9)}
	})
	accepting := func(key, codings string) Response {
		return send(Request{Key: key, Header: http.Header{"Accept-Encoding": {codings}}})
	}
	first := accepting("k", "br, gzip")
	AssertReplay(t, first, accepting("k", "GZIP;q=0.5"))
	AssertReplay(t, first, accepting("k", "*"))
	for _, codings := range []string{"", "br", "*, gzip; q=0"} {
		plain := accepting("k", codings)
		assert.Equal(t, []any{"receipt", "", true}, []any{plain.Body, plain.Header.Get("Content-Encoding"), plain.Replayed()})
	}
	AssertReplay(t, accepting("unasked", ""), accepting("unasked", ""))
}

func aRedirectLeavesTheKeyFreeForTheNextAddress(t *testing.T, start Front) {
	for _, status := range []int{http.StatusTemporaryRedirect, http.StatusPermanentRedirect} {
		moved := true
		config := httpkey.Config{HoldAbandoned: true, Keep: func(int) bool { return true }}
		send := start(t, config, func(ctx context.Context, _ string) Response {
			if moved {
				moved = false
				return Response{Status: status, Header: http.Header{"Location": {"/new"}}}
			}
			return Response{Status: http.StatusCreated, Body: fmt.Sprint("uncertain: ", idempotency.AttemptFrom(ctx).Uncertain)}
		})
		before, after := Request{Key: "k", Target: "/old"}, Request{Key: "k", Target: "/new"}

		redirect, created := send(before), send(after)

		assert.Equal(t, []any{status, "uncertain: false"}, []any{redirect.Status, created.Body})
		AssertReplay(t, redirect, send(before))
		AssertReplay(t, created, send(after))
		AssertProblem(t, send(Request{Key: "k", Target: "/old", Body: "1"}), http.StatusUnprocessableEntity, "key_reused")
	}
}
