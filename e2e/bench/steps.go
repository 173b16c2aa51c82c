package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"github.com/lambdaonce/lambdaonce/idempotency"
	"github.com/lambdaonce/lambdaonce/idempotency/phases"
	"github.com/lambdaonce/lambdaonce/idempotency/sweep"
	"github.com/lambdaonce/lambdaonce/internal/testing/workload"
	"github.com/lambdaonce/lambdaonce/persistence"
	"github.com/lambdaonce/lambdaonce/persistence/memstore"
)

// Powertools has no steps, so these rows are held against a budget.
const budget = "our budget"

// job asks for a number of steps, whose values are random text of a given size.
type job struct {
	ID           string
	Steps, Bytes int
}

func runSteps(ctx context.Context, j job) (int, error) {
	for i := range j.Steps {
		if _, err := idempotency.Step(ctx, "step-"+strconv.Itoa(i), func(context.Context, string) (string, error) {
			var value strings.Builder
			for value.Len() < j.Bytes {
				value.WriteString(rand.Text())
			}
			return value.String()[:j.Bytes], nil
		}); err != nil {
			return i, err
		}
	}
	return j.Steps, nil
}

func resumable(store persistence.Store) idempotency.Config {
	return idempotency.Config{Name: "checkout", Store: store, KeyPath: "ID", Resumable: true, StoreTimeout: time.Minute}
}

func measureSteps(ctx context.Context, _ *programs) ([]row, error) {
	m, err := startMeter(ctx)
	if err != nil {
		return nil, err
	}
	defer m.close()
	jobs := idempotency.MustWrap(runSteps, resumable(m.store))
	run := func(j job) bill {
		return m.bill(func() error { _, err := jobs.Call(ctx, j); return err })
	}
	three, replay, hundred := run(job{"a", 3, 40}), run(job{"a", 3, 40}), run(job{"b", 100, 200})
	large := m.bill(func() error { return runPhases(ctx, m.store, workload.NewOrder(100<<10, 1)) })

	inMemory := idempotency.MustWrap(runSteps, resumable(memstore.New()))
	timed := func(calls, steps int) func() (float64, error) {
		return func() (_ float64, err error) {
			began := processCPU()
			for i := 0; i < calls && err == nil; i++ {
				_, err = inMemory.Call(ctx, job{rand.Text(), steps, 200})
			}
			return float64((processCPU() - began).Microseconds()), err
		}
	}
	times, err := inTurn(15, timed(1, 1000), timed(10, 100))
	if err = errors.Join(m.err, err); err != nil {
		return nil, err
	}
	return []row{
		{"Three small steps, requests", budget, "requests", three.requests, 5, 1},
		{"Three small steps, write units", budget, "WU", three.writeUnits, 5, 1},
		{"Three small steps, write units of the index", budget, "WU", three.indexUnits, 2, 1},
		{"Three small steps, a replay", budget, "requests", replay.requests, 1, 1},
		{"100 steps of 200 B, write units a step, with the index", budget, "WU", (hundred.writeUnits + hundred.indexUnits) / 100, 3, 1},
		{"A 100 KB request in phases, write units, with the index", budget, "WU", large.writeUnits + large.indexUnits, 25, 1},
		{"1,000 steps of 200 B in memory, CPU time", "ten calls of 100 steps", "µs", times[0], times[1], 0.8},
	}, nil
}

func processCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only on a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func runPhases(ctx context.Context, store persistence.Store, order workload.Order) error {
	type tx = phases.Tx[types.TransactWriteItem]
	pay, err := phases.New(
		func(context.Context, *tx, string) (workload.Order, error) { return order, nil },
		func(context.Context, string, workload.Order) (string, error) { return "ch_1", nil },
		func(context.Context, string, workload.Order) (phases.Finding[string], error) {
			return phases.NothingHappened[string](), nil
		},
		func(_ context.Context, _ *tx, _ workload.Order, charge string, failure error) (string, error) {
			return charge, failure
		},
		phases.Config{Name: "charge"})
	if err == nil {
		_, err = idempotency.MustWrap(pay, idempotency.Config{Name: "pay", Store: store, StoreTimeout: time.Minute}).Call(ctx, "order-1")
	}
	return err
}

func measureSweep(ctx context.Context, _ *programs) ([]row, error) {
	const unfinished = 10
	m, err := startMeter(ctx)
	if err != nil {
		return nil, err
	}
	defer m.close()
	down := errors.New("the provider is down")
	failing := idempotency.MustWrap(func(context.Context, job) (int, error) { return 0, down }, resumable(m.store))
	sweeper, err := sweep.New(sweep.Config{After: time.Millisecond}, idempotency.MustWrap(runSteps, resumable(m.store)))
	if err != nil {
		return nil, err
	}

	var reads []float64
	for _, added := range []int{1000, 99_000} {
		if err := m.fill(ctx, added-unfinished); err != nil {
			return nil, err
		}
		for range unfinished {
			if _, err := failing.Call(ctx, job{rand.Text(), 3, 40}); !errors.Is(err, down) {
				return nil, fmt.Errorf("leaving a key unfinished: %w", err)
			}
		}
		time.Sleep(10 * time.Millisecond) // their rest
		reads = append(reads, m.bill(func() error {
			report, err := sweeper.Run(ctx)
			if err == nil && report.Finished != unfinished {
				err = fmt.Errorf("the sweep reports %+v", report)
			}
			return err
		}).itemsRead)
	}
	return []row{{"A sweep that finds 10 keys among 100,000, items read", "among 1,000", "items", reads[1], reads[0], 1}}, m.err
}

// fill adds completed records.
func (m *meter) fill(ctx context.Context, records int) error {
	const batchSize = 25 // DynamoDB's limit
	for ; records > 0; records -= batchSize {
		writes := make([]types.WriteRequest, min(records, batchSize))
		for i := range writes {
			writes[i].PutRequest = &types.PutRequest{Item: map[string]types.AttributeValue{
				"id": &types.AttributeValueMemberS{Value: "checkout#" + rand.Text()}, "status": &types.AttributeValueMemberS{Value: "COMPLETED"},
			}}
		}
		if _, err := m.BatchWriteItem(ctx, &dynamodb.BatchWriteItemInput{RequestItems: map[string][]types.WriteRequest{meteredTable: writes}}); err != nil {
			return err
		}
	}
	return nil
}
