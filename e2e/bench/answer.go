package main

import (
	"context"
	"fmt"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/internal/json/canon"
	"github.com/lambdaonce/lambdaonce/internal/testing/workload"
)

// exchange is an event with the response that every side must give to it.
type exchange struct{ event, response []byte }

func orderExchange(ctx context.Context, order workload.Order) exchange {
	receipt, _ := workload.Confirm(ctx, order) // It never fails.
	return exchange{workload.JSON(order), workload.JSON(receipt)}
}

func (e exchange) check(response []byte) error {
	want, err := canon.Sum(e.response)
	if err != nil {
		return err
	}
	if got, err := canon.Sum(response); err != nil || got != want {
		return fmt.Errorf("the response is %.200s, not %.200s", response, e.response)
	}
	return nil
}

func (e exchange) invoke(ctx context.Context, worker *rig.Worker) error {
	response, err := worker.Invoke(ctx, e.event)
	if err != nil {
		return fmt.Errorf("%w\n%s", err, worker.Logs())
	}
	return e.check(response)
}
