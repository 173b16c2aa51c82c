package main

import (
	"context"

	"github.com/lambdaonce/lambdaonce/e2e/httpbench"
)

const httpRounds = 11

func measureHTTP(context.Context, *programs) ([]row, error) {
	var rows []row
	for _, c := range httpbench.Cases() {
		micros, err := inTurn(httpRounds, c.Ours, c.Fiber)
		if err != nil {
			return nil, err
		}
		rows = append(rows, row{"HTTP: time added to " + c.Name, fiber, "µs", micros[0], micros[1], 2})
	}
	return rows, nil
}
