package idempotency_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/persistence"
)

type stringHooks = idempotency.Hooks[order, string]

func echoID(_ context.Context, in order) (string, error) { return in.ID, nil }

func TestKeyHook(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.KeyPath = ""
		fn := wrapWith(r, echoID, stringHooks{Key: func(_ context.Context, in order) (string, error) {
			if in.Amount < 0 {
				return "", errDeclined
			}
			return strings.ToLower(in.ID), nil
		}})
		r.mustCall(fn)
		out, err := fn.Invoke(r.Context(), []byte(`{"id":"O-1","amount":100}`))
		assert.Equal(r, returned{out: `"o-1"`}, returned{string(out), err})

		for in, want := range map[order]error{
			{ID: "O-1", Amount: 5}: idempotency.ErrMismatch, {Amount: 5}: idempotency.ErrNoKey, {Amount: -1}: errDeclined,
		} {
			_, err = fn.Call(r.Context(), in)
			require.ErrorIs(r, err, want)
		}
		assert.EqualValues(r, 1, r.runs.Load())
	})
}

// mirrorCodec stores the key and then the text backwards.
type mirrorCodec struct{}

func (mirrorCodec) Encode(_ context.Context, key, value string) ([]byte, error) {
	data := []byte(value)
	slices.Reverse(data)
	return append([]byte(key), data...), nil
}

func (mirrorCodec) Decode(_ context.Context, key string, data []byte) (string, error) {
	data, ok := bytes.CutPrefix(data, []byte(key))
	if !ok {
		return "", errors.New("wrong key for " + string(data))
	}
	slices.Reverse(data)
	return string(data), nil
}

func TestCodecHook(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.CacheBytes = 1 << 10
		fn := wrapWith(r, echoID, stringHooks{Codec: mirrorCodec{}})
		for range 3 {
			out, err := fn.Invoke(r.Context(), []byte(`{"id":"o-1","amount":100}`))
			assert.Equal(r, returned{out: `"o-1"`}, returned{string(out), err})
		}
		assert.Equal(r, r.record().Key+"1-o", string(r.record().Data))

		r.config.Name = "stored without it"
		r.mustCall(r.answering("s3cret"))
		require.ErrorIs(r, r.callErr(wrapWith(r, echoID, stringHooks{Codec: mirrorCodec{}})), idempotency.ErrResultLost)
		assert.NotContains(r, r.log.String(), "s3cret")
		assert.EqualValues(r, 2, r.runs.Load())
	})
}

func TestReplayHookChangesOnlyWhatTheCallerGets(t *testing.T) {
	scenario(t, func(r *rig) {
		var fails error
		fn := wrapWith(r, echoID, stringHooks{OnReplay: func(_ context.Context, out string, replay idempotency.Replay[order]) (string, error) {
			assert.Equal(r, order1, replay.Input)
			assert.Equal(r, r.record().Key, replay.Key)
			assert.Equal(r, 24*time.Hour, time.Until(replay.Expires))
			return out + " again", fails
		}})
		assert.Equal(r, "o-1", r.mustCall(fn))
		assert.Equal(r, "o-1 again", r.mustCall(fn))
		out, err := fn.Invoke(r.Context(), []byte(`{"id":"o-1","amount":100}`))
		assert.Equal(r, returned{out: `"o-1 again"`}, returned{string(out), err})

		fails = errDown
		assert.Same(r, errDown, r.callErr(fn))
		assert.Equal(r, idempotency.OutcomeReplayed, r.lastEvent().Outcome)
	})
}

func TestHookErrorsAreNotLogged(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.KeyPath, r.config.KeyOptional = "", true
		fn := wrapWith(r, echoID, stringHooks{
			Key: func(_ context.Context, in order) (string, error) {
				if in.ID == "s3cret" {
					return "", fmt.Errorf("%v: %w", in, idempotency.ErrNoKey)
				}
				return in.ID, nil
			},
			OnReplay: func(context.Context, string, idempotency.Replay[order]) (string, error) {
				return "", fmt.Errorf("s3cret: %w", idempotency.ErrStore)
			},
		})
		_, err := fn.Call(r.Context(), order{ID: "s3cret"})
		require.NoError(r, err)
		r.mustCall(fn)
		require.ErrorIs(r, r.callErr(fn), idempotency.ErrStore)
		assert.Contains(r, r.log.String(), "ran unprotected")
		assert.NotContains(r, r.log.String(), "s3cret")
	})
}

func TestFaultsKeepTheirLevelUnderLambdasJSONLogs(t *testing.T) {
	out, err := os.Create(filepath.Join(t.TempDir(), "stdout"))
	require.NoError(t, err)
	defer func(stdout *os.File) { os.Stdout = stdout }(os.Stdout)
	os.Stdout = out
	t.Setenv("AWS_LAMBDA_LOG_FORMAT", "JSON")

	scenario(t, func(r *rig) {
		r.config.Logger = nil
		r.store.intercept(func(write) error { return persistence.ErrRejected })
		require.ErrorIs(r, r.callErr(r.answering("ok")), idempotency.ErrStore)
	})
	line, err := os.ReadFile(out.Name())
	require.NoError(t, err)
	assert.Regexp(t, `^\{"timestamp":"[^"]+","level":"ERROR","message":"idempotency: the store failed"`, string(line))
}
