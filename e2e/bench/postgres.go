package main

import (
	"context"
	"fmt"
	"time"

	"github.com/lambdaonce/lambdaonce/e2e/pgbench"
	"github.com/lambdaonce/lambdaonce/internal/testing/pgtest"
)

const (
	dbos = "DBOS"

	postgresRounds, postgresPeriod = 5, 250 * time.Millisecond
	largeTable                     = 1_000_000
)

// postgresCalls has the most round trips that each call may take, and how many
// times as fast as DBOS it must be for one caller.
var postgresCalls = []struct {
	work         pgbench.Work
	trips, times float64
}{{pgbench.Plain, 2, 2}, {pgbench.Insert, 4, 2}, {pgbench.Steps, 5, 2}, {pgbench.Replay, 1, 5}}

func measurePostgres(ctx context.Context, _ *programs) (rows []row, _ error) {
	server, err := pgtest.Start(ctx)
	if err != nil {
		return nil, err
	}
	defer server.Close()
	var sides []*pgbench.Side
	for _, start := range []func(context.Context, string) (*pgbench.Side, error){pgbench.Ours, pgbench.DBOS} {
		side, err := start(ctx, server.URL)
		if err != nil {
			return nil, err
		}
		defer side.Close()
		sides = append(sides, side)
	}
	add := func(r row, rounds int, take func(*pgbench.Side) (float64, error)) error {
		figures, err := inTurn(rounds, func() (float64, error) { return take(sides[0]) }, func() (float64, error) { return take(sides[1]) })
		if err == nil {
			r.peer, r.ours, r.theirs = dbos, figures[0], figures[1]
			rows = append(rows, r)
		}
		return err
	}

	for _, c := range postgresCalls {
		if err := add(row{measure: "Round trips of " + string(c.work)}, 21, func(s *pgbench.Side) (float64, error) {
			return s.RoundTrips(ctx, c.work)
		}); err != nil {
			return nil, err
		}
		rows[len(rows)-1].target = rows[len(rows)-1].theirs / c.trips
	}
	for i, table := range []string{"New table", "A million rows"} {
		for _, side := range sides[:2*i] {
			if err := side.Fill(ctx, largeTable); err != nil {
				return nil, err
			}
		}
		for _, callers := range []int{1, pgbench.MaxCallers} {
			for _, c := range postgresCalls {
				r := row{measure: fmt.Sprintf("%s, %d at once: %s", table, callers, c.work), unit: callsASecond}
				if callers == 1 {
					r.target = c.times
				}
				if err := add(r, postgresRounds, func(s *pgbench.Side) (float64, error) {
					return s.CallsASecond(ctx, c.work, callers, postgresPeriod)
				}); err != nil {
					return nil, err
				}
			}
		}
	}
	return rows, nil
}
