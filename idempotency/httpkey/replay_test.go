package httpkey_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/httpkey"
	. "github.com/lambdaonce/lambdaonce/internal/testing/httpsuite"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

func TestAResponseLargerThanARecordIsReplayed(t *testing.T) {
	body := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(body)
	send := inMemory(t, httpkey.Config{}, func(context.Context, string) Response { return Response{Status: 200, Body: string(body)} })

	send(Request{Key: "k"})
	again := send(Request{Key: "k"})

	assert.True(t, again.Replayed() && again.Body == string(body))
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
	var shop Orders
	var broken error
	store := memstore.New()
	send := inMemory(t, httpkey.Config{Store: store, Codec: flipCodec{&broken}, CacheBytes: 1 << 20}, shop.Create)

	first := send(Request{Key: "k"})
	AssertReplay(t, first, send(Request{Key: "k"}))
	AssertReplay(t, first, send(Request{Key: "k"}))
	AssertProblem(t, inMemory(t, httpkey.Config{Store: store}, shop.Create)(Request{Key: "k"}), 500, "response_lost")
	broken = errors.New("no key")
	AssertProblem(t, send(Request{Key: "k"}), 500, "response_lost")
	assert.Equal(t, 1, shop.Count())
}

type declinedError struct{ Card string }

func (*declinedError) Error() string { return "declined" }

func TestACodecSealsTheFieldsOfAFinalError(t *testing.T) {
	store, key := memstore.New(), ""
	h, err := httpkey.RESTAPI(func(ctx context.Context, _ restRequest) (restResponse, error) {
		key = idempotency.AttemptFrom(ctx).Key
		return restResponse{}, idempotency.Final(&declinedError{Card: "tok_private"})
	}, WithDefaults(httpkey.Config{Store: store, Codec: flipCodec{new(error)}}))
	require.NoError(t, err)

	for range 2 {
		_, err = h(t.Context(), keyed("k"))
		declined, _ := errors.AsType[*declinedError](err)
		assert.Equal(t, &declinedError{Card: "tok_private"}, declined)
	}
	record, err := store.Get(t.Context(), key)
	require.NoError(t, err)
	assert.NotContains(t, string(record.Data), "tok_private")
}
