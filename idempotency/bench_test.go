package idempotency_test

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/internal/testing/workload"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

// firstAndReplay times one way of calling on a store that forgets, and on one that replays.
func firstAndReplay[In, Out any](
	b *testing.B, name, keyPath string, fn func(context.Context, In) (Out, error),
	call func(context.Context, *idempotency.Func[In, Out]) error,
) {
	for i, store := range []persistence.Store{workload.Forgetful{}, memstore.New()} {
		b.Run(name+"/"+[]string{"first", "replay"}[i], func(b *testing.B) {
			wrapped := idempotency.MustWrap(fn, idempotency.Config{Name: "confirm", Store: store, KeyPath: keyPath})
			ctx, cancel := context.WithTimeout(lambdacontext.NewContext(b.Context(), new(lambdacontext.LambdaContext)), time.Hour)
			defer cancel()
			b.ReportAllocs()
			for b.Loop() {
				if err := call(ctx, wrapped); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func invoking[In, Out any](event []byte) func(context.Context, *idempotency.Func[In, Out]) error {
	return func(ctx context.Context, f *idempotency.Func[In, Out]) error {
		_, err := f.Invoke(ctx, event)
		return err
	}
}

type confirmer = idempotency.Func[workload.Order, workload.Receipt]

func BenchmarkOrders(b *testing.B) {
	for _, size := range workload.Sizes() {
		order := workload.NewOrder(size.Bytes, 2)
		itemized := order
		itemized.Itemized = true
		run := func(name string, call func(context.Context, *confirmer) error) {
			firstAndReplay(b, name+"/"+size.Name, workload.KeyPath, workload.Confirm, call)
		}
		run("Invoke", invoking[workload.Order, workload.Receipt](workload.JSON(order)))
		run("InvokeLargeResult", invoking[workload.Order, workload.Receipt](workload.JSON(itemized)))
		run("Call", func(ctx context.Context, f *confirmer) error {
			_, err := f.Call(ctx, order)
			return err
		})
		run("CallWithKey", func(ctx context.Context, f *confirmer) error {
			_, err := f.CallWithKey(ctx, "token", order)
			return err
		})
	}
}

// BenchmarkShapes hashes and decodes extreme events whole.
func BenchmarkShapes(b *testing.B) {
	accept := func(context.Context, any) (bool, error) { return true, nil }
	for _, shape := range workload.Shapes() {
		for _, size := range workload.Sizes() {
			name, event := shape.Name+"/"+size.Name, []byte(shape.OfSize(size.Bytes))
			firstAndReplay(b, "Invoke/"+name, "", accept, invoking[any, bool](event))
			var in any
			if err := json.Unmarshal(event, &in); err != nil {
				b.Fatal(err)
			}
			firstAndReplay(b, "Call/"+name, "", accept, func(ctx context.Context, f *idempotency.Func[any, bool]) error {
				_, err := f.Call(ctx, in)
				return err
			})
		}
	}
}

func BenchmarkCacheHit(b *testing.B) {
	for _, size := range workload.Sizes() {
		b.Run(size.Name, func(b *testing.B) {
			out := workload.NewOrder(size.Bytes, 2)
			wrapped := idempotency.MustWrap(func(context.Context, int) (workload.Order, error) { return out, nil },
				idempotency.Config{Name: "confirm", Store: memstore.New(), CacheBytes: 8 << 20})
			for b.Loop() {
				if _, err := wrapped.Invoke(b.Context(), []byte("1")); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
