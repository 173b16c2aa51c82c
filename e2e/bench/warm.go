package main

import (
	"bytes"
	"context"
	"fmt"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/internal/testing/workload"
)

const (
	// warmUpRounds give Node.js's compiler time, and are not counted.
	warmUpRounds = 4
	warmRounds   = 7
	withTemplate = ", template's settings"
)

func measureWarm(ctx context.Context, p *programs) ([]row, error) {
	dynamo, err := startSecureDynamo(ctx)
	if err != nil {
		return nil, err
	}
	defer dynamo.close()
	var workers []*rig.Worker
	for _, c := range []contender{{p.ours.wrapped, nil}, {p.ours.wrapped, templateSettings}, {p.powertools.wrapped, nil}, {p.handwritten, nil}} {
		f, err := dynamo.function(ctx, c)
		if err != nil {
			return nil, err
		}
		worker, err := f.Start(ctx)
		if err != nil {
			return nil, err
		}
		defer worker.Close()
		workers = append(workers, worker)
	}

	var rows []row
	for i, size := range workload.Sizes() {
		var samplers []func() (float64, error)
		for _, worker := range workers {
			order := workload.NewOrder(size.Bytes, uint64(i))
			s := &series{dynamo: dynamo, worker: worker, id: []byte(order.OrderID), order: orderExchange(ctx, order), calls: []int{200, 60, 10}[i]}
			samplers = append(samplers,
				func() (float64, error) { s.round++; return s.send(ctx, 2) },
				func() (float64, error) { return s.send(ctx, 1) })
		}
		if _, err := inTurn(warmUpRounds, samplers...); err != nil {
			return nil, err
		}
		micros, err := inTurn(warmRounds, samplers...)
		if err != nil {
			return nil, err
		}
		for kind, name := range []string{"CPU of a first call, ", "CPU of a replay, "} {
			ours, tuned, node, byHand := micros[kind], micros[2+kind], micros[4+kind], micros[6+kind]
			rows = append(rows,
				row{name + size.Name, powertools, "µs", ours, node, 2},
				row{name + size.Name + withTemplate, powertools, "µs", tuned, node, 2.5},
				row{name + size.Name, handWritten, "µs", ours, byHand, 1})
		}
	}
	return rows, nil
}

// A series sends one worker the same order under many IDs.
type series struct {
	dynamo       *secureDynamo
	worker       *rig.Worker
	order        exchange
	id           []byte
	round, calls int
}

// send returns the CPU time of a call in this round, in microseconds. The
// number of requests for each tells first calls from replays.
func (s *series) send(ctx context.Context, requests int) (float64, error) {
	s.dynamo.proxy.Reset()
	spent, _, err := cpuOf(s.worker, func() error {
		for call := range s.calls {
			id := fmt.Appendf(nil, "%.16s%08d%08d", s.id, s.round, call)
			order := exchange{bytes.Replace(s.order.event, s.id, id, 1), bytes.Replace(s.order.response, s.id, id, 1)}
			if err := order.invoke(ctx, s.worker); err != nil {
				return err
			}
		}
		return nil
	})
	if sent := s.dynamo.proxy.Reset(); err == nil && sent != requests*s.calls {
		err = fmt.Errorf("%d calls took %d requests, not %d each", s.calls, sent, requests)
	}
	return float64(spent.Microseconds()) / float64(s.calls), err
}
