package httpkey_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

func TestCookiesAndHopByHopHeadersAreNotStored(t *testing.T) {
	onEveryFront(t, func(t *testing.T, start front) {
		store, key := memstore.New(), make(chan string, 1)
		send := start(t, httpkey.Config{Store: store}, func(ctx context.Context, _ string) response {
			key <- idempotency.AttemptFrom(ctx).Key
			return response{status: http.StatusOK, header: http.Header{
				"Set-Cookie": {"session=private"}, "set-cookie2": {"private"}, "Keep-Alive": {"private"},
				"Connection": {"x-hop, close"}, "X-Hop": {"private"}, "Etag": {"kept"},
			}}
		})
		assert.Equal(t, "session=private", send(request{key: "k"}).header.Get("Set-Cookie"))

		again := send(request{key: "k"}).header
		again.Del("Content-Length")
		assert.Equal(t, http.Header{"Etag": {"kept"}, "Idempotent-Replayed": {"true"}}, again)
		record, err := store.Get(t.Context(), <-key)
		require.NoError(t, err)
		assert.NotContains(t, string(record.Data), "private")
	})
}

func TestACompressedResponseIsInflatedForARetryThatCannotReadIt(t *testing.T) {
	onEveryFront(t, func(t *testing.T, start front) {
		send := start(t, httpkey.Config{}, func(context.Context, string) response {
			return response{http.StatusOK, http.Header{"Content-Encoding": {"gzip"}, "Content-Type": {"text/plain"}}, gzipped("receipt", 9)}
		})
		accepting := func(key, codings string) response {
			return send(request{key: key, header: http.Header{"Accept-Encoding": {codings}}})
		}
		first := accepting("k", "br, gzip")
		assertReplay(t, first, accepting("k", "GZIP;q=0.5"))
		assertReplay(t, first, accepting("k", "*"))
		for _, codings := range []string{"", "br", "*, gzip; q=0"} {
			plain := accepting("k", codings)
			assert.Equal(t, []any{"receipt", "", true}, []any{plain.body, plain.header.Get("Content-Encoding"), plain.replayed()})
		}
		assertReplay(t, accepting("unasked", ""), accepting("unasked", ""))
	})
}

func TestAResponseLargerThanARecordIsReplayed(t *testing.T) {
	body := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(body)
	send := inMemory(t, httpkey.Config{}, func(context.Context, string) response { return response{status: 200, body: string(body)} })

	send(request{key: "k"})
	again := send(request{key: "k"})

	assert.True(t, again.replayed() && again.body == string(body))
}

// flipCodec works in place, as a cipher may.
type flipCodec struct{ broken *error }

func (flipCodec) Encode(_ context.Context, _ string, data []byte) ([]byte, error) {
	for i := range data {
		data[i] ^= 0xff
	}
	return data, nil
}

func (c flipCodec) Decode(ctx context.Context, key string, data []byte) ([]byte, error) {
	if *c.broken != nil {
		return nil, *c.broken
	}
	return c.Encode(ctx, key, data)
}

func TestACodecSealsTheResponseAndItsFailureRunsNothing(t *testing.T) {
	var shop orders
	var broken error
	store := memstore.New()
	send := inMemory(t, httpkey.Config{Store: store, Codec: flipCodec{&broken}, CacheBytes: 1 << 20}, shop.create)

	first := send(request{key: "k"})
	assertReplay(t, first, send(request{key: "k"}))
	assertReplay(t, first, send(request{key: "k"}))
	assertProblem(t, inMemory(t, httpkey.Config{Store: store}, shop.create)(request{key: "k"}), 500, "response_lost")
	broken = errors.New("no key")
	assertProblem(t, send(request{key: "k"}), 500, "response_lost")
	assert.Equal(t, 1, shop.count())
}
