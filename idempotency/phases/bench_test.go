package phases_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/phases"
	"github.com/lambdaonce/lambdaonce/persistence"
)

type invoice struct {
	Customer string
	Lines    []invoiceLine
}

type invoiceLine struct {
	SKU, Text string
	Cents     int
}

func invoiceOf(lines int) invoice {
	made := invoice{Customer: "u_1042"}
	for i := range lines {
		made.Lines = append(made.Lines, invoiceLine{fmt.Sprint("sku_", i*7919), fmt.Sprintf("Item %x, in a box", i*i), 100 + i})
	}
	return made
}

// sink accepts every write and keeps none, so that only the library is timed.
type sink struct{ persistence.Transactor }

func (sink) Put(context.Context, persistence.Record, persistence.Condition) error { return nil }
func (sink) CheckWrites(string, []persistence.Write) error                        { return nil }
func (sink) Commit(context.Context, persistence.Record, persistence.Condition, []persistence.Write) error {
	return nil
}

// BenchmarkFirstCall times phases beside a plain wrap that stores the same
// invoice once, as its result.
func BenchmarkFirstCall(b *testing.B) {
	for _, size := range []struct {
		name  string
		lines int
	}{{"100B", 1}, {"10KB", 160}, {"1MB", 15_000}} {
		request := invoiceOf(size.lines)
		b.Run(size.name+"/wrap", func(b *testing.B) {
			timeCalls(b, nil, func(context.Context, string) (invoice, error) { return request, nil })
		})
		b.Run(size.name+"/paid", func(b *testing.B) { timeCalls(b, nil, billing(b, request, nil)) })
		b.Run(size.name+"/declined", func(b *testing.B) { timeCalls(b, errDeclined, billing(b, request, errDeclined)) })
	}
}

func billing(b *testing.B, request invoice, refusal error) payFunc {
	pay, err := phases.New(
		func(_ context.Context, tx *tx, _ string) (invoice, error) { tx.Add("pending"); return request, nil },
		func(context.Context, string, invoice) (string, error) { return "ch_1", idempotency.Final(refusal) },
		func(context.Context, string, invoice) (finding, error) { return finding{}, nil },
		func(_ context.Context, tx *tx, _ invoice, id string, failure error) (string, error) {
			tx.Add("settled")
			return id, failure
		},
		phases.Config{Name: "charge"})
	require.NoError(b, err)
	return pay
}

func timeCalls[Out any](b *testing.B, want error, fn func(context.Context, string) (Out, error)) {
	wrapped := idempotency.MustWrap(fn, idempotency.Config{Name: "bill", Store: sink{}})
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if _, err := wrapped.Call(b.Context(), strconv.Itoa(i)); !errors.Is(err, want) {
			b.Fatal(err)
		}
	}
}
