package keys_test

import (
	"crypto/sha256"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/internal/keys"
	"github.com/lambdaonce/lambdaonce/internal/testing/workload"
)

// BenchmarkKey is for profiling. `make bench` compares keys with hand-written Go.
func BenchmarkKey(b *testing.B) {
	run := func(name, path, event string) {
		b.Run(name, func(b *testing.B) {
			d, event := deriver(b, keys.Rules{KeyPath: path}), []byte(event)
			b.SetBytes(int64(len(event)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := d.FromEvent("", event); err != nil {
					require.NoError(b, err)
				}
			}
		})
	}
	for _, size := range workload.Sizes() {
		order := string(workload.JSON(workload.NewOrder(size.Bytes, 1)))
		run("selected/"+size.Name, workload.KeyPath, order)
		run("projection/"+size.Name, "items[*].sku", order)
		run("body/"+size.Name, "powertools_json(body).orderId", `{"body":`+quote(order)+`}`)
		run("whole/"+size.Name, "", order)
	}
}

// BenchmarkValue holds the key of a Go value against its JSON's plain hash.
func BenchmarkValue(b *testing.B) {
	d := deriver(b, keys.Rules{})
	for name, value := range workload.Values() {
		b.Run(name+"/key", func(b *testing.B) {
			for b.Loop() {
				if _, err := d.FromValue("", value); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run(name+"/plain", func(b *testing.B) {
			for b.Loop() {
				sha256.Sum256(workload.JSON(value))
			}
		})
	}
}
