package main

import (
	"context"

	"github.com/lambdaonce/lambdaonce/e2e/httpbench"
)

const httpRounds = 11

func measureHTTP(ctx context.Context, _ *programs) ([]row, error) {
	valkey, err := httpbench.StartValkey(ctx)
	if err != nil {
		return nil, err
	}
	defer valkey.Close()

	var rows []row
	for _, store := range []*httpbench.Valkey{valkey, nil} {
		for _, c := range httpbench.Cases(store) {
			micros, err := inTurn(httpRounds, c.Ours, c.Fiber)
			if err != nil {
				return nil, err
			}
			where, target := "Valkey at 1 ms", 2.0
			if store == nil {
				where, target = "In memory", noTarget
			} else if c.Replay {
				target = 1
			}
			rows = append(rows, row{where + ": time added to " + c.Name, fiber, "µs", micros[0], micros[1], target})
		}
	}
	return rows, nil
}
