// Otel feeds OpenTelemetry from Config.Observer, and prints what was recorded.
// To do the same, copy observer.go.
package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

type order struct {
	ID     string `json:"id"`
	Amount int64  `json:"amount"`
}

func main() {
	ctx := context.Background()
	// A service has an exporter here, and on Lambda flushes it before it answers.
	reader := metric.NewManualReader()
	observer, err := newObserver(metric.NewMeterProvider(metric.WithReader(reader)).Meter("shop"))
	if err != nil {
		log.Fatal(err)
	}

	charge := idempotency.MustWrap(func(_ context.Context, o order) (string, error) { return "paid " + o.ID, nil },
		idempotency.Config{Name: "charge", Store: memstore.New(), KeyPath: "id", FingerprintPath: "amount", Observer: observer})
	for _, o := range []order{{"a", 100}, {"a", 100}, {"a", 100}, {"a", 999}} {
		_, _ = charge.Call(ctx, o) // The observer hears of the last one's mismatch.
	}

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(ctx, &collected); err != nil {
		log.Fatal(err)
	}
	fmt.Println(strings.Join(describe(collected.ScopeMetrics[0].Metrics), "\n"))
}

func describe(metrics []metricdata.Metrics) (lines []string) {
	encoder := attribute.DefaultEncoder()
	for _, m := range metrics {
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, point := range data.DataPoints {
				lines = append(lines, fmt.Sprintf("%s{%s} %d", m.Name, point.Attributes.Encoded(encoder), point.Value))
			}
		case metricdata.Histogram[float64]:
			for _, point := range data.DataPoints {
				lines = append(lines, fmt.Sprintf("%s{%s} %d samples", m.Name, point.Attributes.Encoded(encoder), point.Count))
			}
		}
	}
	slices.Sort(lines)
	return lines
}
