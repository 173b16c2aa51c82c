package httpbench

import (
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
