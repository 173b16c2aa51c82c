package main

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/lambdaonce/lambdaonce/idempotency"
)

// newObserver counts calls, times the store, and marks the caller's span.
func newObserver(meter metric.Meter) (func(context.Context, idempotency.Event), error) {
	calls, callsErr := meter.Int64Counter("idempotency.calls", metric.WithUnit("{call}"))
	storeTime, storeErr := meter.Float64Histogram("idempotency.store.duration", metric.WithUnit("s"),
		metric.WithExplicitBucketBoundaries(0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 3))
	if err := errors.Join(callsErr, storeErr); err != nil {
		return nil, err
	}

	return func(ctx context.Context, event idempotency.Event) {
		name := attribute.String("idempotency.name", event.Name)
		outcome := attribute.String("idempotency.outcome", string(event.Outcome))
		calls.Add(ctx, 1, metric.WithAttributes(name, outcome, attribute.Bool("idempotency.takeover", event.Takeover)))
		if event.StoreRequests > 0 {
			storeTime.Record(ctx, event.StoreTime.Seconds(), metric.WithAttributes(name))
		}
		// The key has too many values for a metric, but suits a span.
		trace.SpanFromContext(ctx).AddEvent("idempotency",
			trace.WithAttributes(name, outcome, attribute.String("idempotency.key", event.Key)))
	}, nil
}
