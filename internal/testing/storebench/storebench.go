// Package storebench times whole calls on a store, its server included.
package storebench

import (
	"context"
	"strconv"
	"testing"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/internal/testing/workload"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// Run times first calls and replays, with results of each size.
func Run(b *testing.B, store persistence.Store) {
	for _, size := range workload.Sizes() {
		result := workload.NewOrder(size.Bytes, 3)
		fetch := idempotency.MustWrap(func(context.Context, int) (workload.Order, error) { return result, nil },
			idempotency.Config{Name: size.Name, Store: store})
		key := 0
		invoke := func(b *testing.B) {
			if _, err := fetch.Invoke(b.Context(), []byte(strconv.Itoa(key))); err != nil {
				b.Fatal(err)
			}
		}
		b.Run(size.Name+"/first", func(b *testing.B) {
			for b.Loop() {
				key++
				invoke(b)
			}
		})
		b.Run(size.Name+"/replay", func(b *testing.B) {
			for invoke(b); b.Loop(); {
				invoke(b)
			}
		})
	}
}
