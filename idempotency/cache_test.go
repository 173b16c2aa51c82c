package idempotency_test

import (
	"context"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

func TestEachCachedReplayIsTheCallersOwn(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.CacheBytes = 1 << 20
		fn := wrap(r, func(context.Context, order) ([]string, error) { return []string{"paid"}, nil })
		for range 3 {
			raw, err := fn.Invoke(r.Context(), []byte(`{"id":"o-1","amount":100}`))
			assert.Equal(r, returned{out: `["paid"]`}, returned{string(raw), err})
			clear(raw)
			out, err := fn.Call(r.Context(), order1)
			require.NoError(r, err)
			assert.Equal(r, []string{"paid"}, out)
			clear(out)
		}
		assert.True(r, r.lastEvent().Cached)
		assert.Equal(r, 2, r.store.writes)
	})
}

func TestTheCacheHoldsOnlyLiveStoredOutcomes(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.CacheBytes, r.config.TTL = 1<<20, time.Minute
		fn := r.answering("paid")
		r.store.intercept(failing(write.completes))
		r.mustCall(fn)
		require.ErrorIs(r, r.callErr(fn), idempotency.ErrInProgress)

		r.store.intercept(nil)
		for range 2 {
			time.Sleep(61 * time.Second)
			r.mustCall(fn)
		}
		assert.EqualValues(r, 3, r.runs.Load())
	})
}

func TestTheCacheEvictsTheLeastRecentlyUsedBytes(t *testing.T) {
	scenario(t, func(r *rig) {
		r.config.CacheBytes = 25_000
		fn := wrap(r, func(_ context.Context, in order) (string, error) { return strings.Repeat("x", in.Amount), nil })
		var cached []bool
		a, b, c, huge := order{"a", 10_000}, order{"b", 10_000}, order{"c", 10_000}, order{"huge", 30_000}
		for _, in := range []order{a, b, a, c, huge, huge, a, c, b} {
			_, err := fn.Call(r.Context(), in)
			require.NoError(r, err)
			cached = append(cached, r.lastEvent().Cached)
		}
		assert.Equal(r, []bool{false, false, true, false, false, false, true, true, false}, cached)
	})
}

func TestDistinctKeysLeaveMemoryAndGoroutinesFlat(t *testing.T) {
	scenario(t, func(r *rig) {
		fn := idempotency.MustWrap(echoID, idempotency.Config{
			Name: "flat", Store: memstore.New(), KeyPath: "id", TTL: time.Second, CacheBytes: 256 << 10,
		})
		next := 0
		heapAfter := func(calls int) int64 {
			for range calls {
				next++
				if _, err := fn.Call(r.Context(), order{ID: strconv.Itoa(next)}); err != nil {
					r.Fatal(err)
				}
				if next%500 == 0 {
					time.Sleep(time.Second)
				}
			}
			runtime.GC()
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			return int64(stats.HeapAlloc)
		}
		warm, goroutines := heapAfter(5_000), runtime.NumGoroutine()
		calls := 1_000_000
		if testing.Short() {
			calls = 50_000
		}
		assert.Less(r, heapAfter(calls)-warm, int64(1<<20), "a byte or two kept for each of a million keys would show")
		assert.LessOrEqual(r, runtime.NumGoroutine(), goroutines)
		runtime.KeepAlive(fn)
	})
}
