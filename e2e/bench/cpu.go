package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"

	"github.com/lambdaonce/lambdaonce/internal/testing/workload"
)

const (
	cpuRounds       = 3
	turnMillisecond = "200"
)

func measureCalls(ctx context.Context, p *programs) ([]row, error) {
	first, err := compareCPU(ctx, row{measure: "CPU of a first call", peer: powertools, target: noTarget},
		timed{p.ours.timed, "first"}, timed{p.powertools.timed, "first"})
	if err != nil {
		return nil, err
	}
	replay, err := compareCPU(ctx, row{measure: "CPU of a replay", peer: powertools, target: noTarget},
		timed{p.ours.timed, "replay"}, timed{p.powertools.timed, "replay"})
	return append(first, replay...), err
}

func measureKeys(ctx context.Context, p *programs) ([]row, error) {
	rows, err := compareCPU(ctx, row{measure: "Key of an event", peer: handWritten, target: 5},
		timed{p.ours.timed, "key"}, timed{p.ours.timed, "key-by-hand"})
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(workload.Values())) {
		micros, err := inTurn(cpuRounds,
			timed{p.ours.timed, "value"}.sampler(ctx, name, exchange{}), timed{p.ours.timed, "value-by-hand"}.sampler(ctx, name, exchange{}))
		if err != nil {
			return nil, err
		}
		rows = append(rows, row{"Key of a `Call`, 64KB of " + name, "encoding/json and SHA-256", "µs", micros[0], micros[1], 1})
	}
	return rows, nil
}

// compareCPU fills in the row for each kind of key and each size.
func compareCPU(ctx context.Context, template row, ours, theirs timed) ([]row, error) {
	var rows []row
	for _, key := range []struct{ name, path string }{{"selected key", workload.KeyPath}, {"whole event", ""}} {
		for _, size := range workload.Sizes() {
			order := orderExchange(ctx, workload.NewOrder(size.Bytes, 1))
			micros, err := inTurn(cpuRounds, ours.sampler(ctx, key.path, order), theirs.sampler(ctx, key.path, order))
			if err != nil {
				return nil, err
			}
			r := template
			r.measure, r.unit, r.ours, r.theirs = fmt.Sprintf("%s, %s, %s", r.measure, key.name, size.Name), "µs", micros[0], micros[1]
			rows = append(rows, r)
		}
	}
	return rows, nil
}

// timed is a program that times itself, and the work to ask of it.
type timed struct{ program, work string }

func (t timed) sampler(ctx context.Context, path string, order exchange) func() (float64, error) {
	return func() (float64, error) {
		cmd := exec.CommandContext(ctx, t.program, t.work, path, turnMillisecond)
		cmd.Stdin, cmd.Stderr = bytes.NewReader(order.event), os.Stderr
		output, err := cmd.Output()
		if err != nil {
			return 0, fmt.Errorf("%s: %w", cmd, err)
		}
		var got timing
		if err := json.Unmarshal(output, &got); err != nil {
			return 0, fmt.Errorf("%s: %w", cmd, err)
		}
		return got.Micros, got.check(t.work, order)
	}
}

// timing is what a timed program says of its last turn.
type timing struct {
	Micros      float64 // for each call
	Calls, Runs int     // of the wrapped function, and of the handler in it
	Response    string  // the last one
}

// check refuses a timing of other work than was asked for.
func (t timing) check(work string, order exchange) error {
	switch {
	case work != "first" && work != "replay":
		return nil // A key has no handler or response.
	case work == "first" && t.Runs != t.Calls, work == "replay" && t.Runs != 0:
		return fmt.Errorf("%s: the handler ran in %d of %d calls", work, t.Runs, t.Calls)
	}
	return order.check([]byte(t.Response))
}
