package httpbench

import (
	"errors"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBothSidesRunOrReplayAsTheCaseSays(t *testing.T) {
	for _, w := range workloads() {
		w.requests = 3
		for _, start := range []newServer{newOurs, newFiber} {
			_, err := w.added(start)
			assert.NoError(t, err)
		}
	}
}

func TestRequestsToValkey(t *testing.T) {
	valkey, err := StartValkey(t.Context())
	if errors.Is(err, exec.ErrNotFound) && os.Getenv("LAMBDAONCE_REQUIRE_TOOLS") != "1" {
		t.Skip(err)
	}
	require.NoError(t, err)
	defer valkey.Close()

	var requests []int64
	for _, w := range workloads()[:2] {
		w.valkey = valkey
		for _, start := range []newServer{newOurs, newFiber} {
			send, err := w.prepare(start, true, 1)
			require.NoError(t, err)
			valkey.requests.Store(0)
			require.NoError(t, send())
			requests = append(requests, valkey.requests.Load())
		}
	}
	assert.Equal(t, []int64{2, 5, 1, 1}, requests, "ours and Fiber's for a first request, then for a replay")
}

// A side's time less that of its bare handler is what its middleware adds.
func BenchmarkRequest(b *testing.B) {
	for _, w := range workloads() {
		for _, side := range []struct {
			name      string
			start     newServer
			protected bool
		}{{"httpkey", newOurs, true}, {"bare net-http", newOurs, false}, {"Fiber", newFiber, true}, {"bare Fiber", newFiber, false}} {
			b.Run(w.name+"/"+side.name, func(b *testing.B) {
				send, err := w.prepare(side.start, side.protected, b.N)
				require.NoError(b, err)
				b.ReportAllocs()
				b.ResetTimer()
				require.NoError(b, send())
			})
		}
	}
}
