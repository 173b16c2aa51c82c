package main

import (
	"context"
	"os"
	"time"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/internal/testing/workload"
)

const (
	starts   = 101
	megabyte = 1e6
	// allowance is how much larger than the hand-written one our binary may be.
	allowance = 1.5
)

func measureStart(ctx context.Context, p *programs) ([]row, error) {
	server, err := rig.StartMinidyn(ctx)
	if err != nil {
		return nil, err
	}
	defer server.Close()

	peaks := map[string][]float64{}
	start := func(program string) func() (float64, error) {
		return func() (float64, error) {
			took, peak, err := startOnce(ctx, program, server.URL)
			peaks[program] = append(peaks[program], peak)
			return milliseconds(took), err
		}
	}
	// Whatever runs after Node.js finds cold caches, so the Go programs meet alone.
	withNode, err := inTurn(starts, start(p.ours.wrapped), start(p.powertools.wrapped))
	if err != nil {
		return nil, err
	}
	withGo, err := inTurn(starts, start(p.ours.wrapped), start(p.handwritten))
	if err != nil {
		return nil, err
	}
	sizes, err := inTurn(1, sizeOf(p.ours.wrapped), sizeOf(p.handwritten))
	if err != nil {
		return nil, err
	}
	return []row{
		{"Process start to first stored result", powertools, "ms", withNode[0], withNode[1], 10},
		{"Process start to first stored result", handWritten, "ms", withGo[0], withGo[1], 1 / 1.1},
		{"Peak memory of that process", powertools, "MB", median(peaks[p.ours.wrapped]), median(peaks[p.powertools.wrapped]), 3},
		{"Stripped binary", handWritten, "MB", sizes[0], sizes[1], sizes[1] / (sizes[1] + allowance)},
	}, nil
}

func startOnce(ctx context.Context, program, endpoint string) (took time.Duration, peak float64, err error) {
	f, _, err := function(ctx, program, endpoint)
	if err != nil {
		return 0, 0, err
	}
	order := orderExchange(ctx, workload.NewOrder(1<<10, 1))
	began := time.Now()
	worker, err := f.Launch()
	if err != nil {
		return 0, 0, err
	}
	defer worker.Close()
	if err := order.invoke(ctx, worker); err != nil {
		return 0, 0, err
	}
	took = time.Since(began)
	peak, err = peakMemory(worker.PID())
	return took, peak / megabyte, err
}

func sizeOf(path string) func() (float64, error) {
	return func() (float64, error) {
		info, err := os.Stat(path)
		if err != nil {
			return 0, err
		}
		return float64(info.Size()) / megabyte, nil
	}
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
