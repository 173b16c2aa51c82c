package main

import (
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-lambda-go/events"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/internal/testing/workload"
)

const (
	batchSize   = 10
	batchRounds = 61
	storeDelay  = 5 * time.Millisecond
)

func measureBatches(ctx context.Context, p *programs) ([]row, error) {
	server, err := rig.StartMinidyn(ctx)
	if err != nil {
		return nil, err
	}
	defer server.Close()
	proxy := rig.StartProxy(server.URL, nil)
	defer proxy.Close()
	proxy.SetRule(func(rig.Request) rig.Fault { return rig.Fault{Delay: storeDelay} })

	var workers []*rig.Worker
	for _, program := range []string{p.ours.consumer, p.powertools.consumer} {
		f, _, err := function(ctx, program, proxy.URL)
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
	for i, queue := range []struct {
		measure, name string
		target        float64
	}{{"FIFO group of 10", "orders.fifo", 1.7}, {"Standard batch of 10 at once", "orders", 1}} {
		deliver := func(worker *rig.Worker) func() (float64, error) {
			number := i * batchRounds // Each side has its own table, and gets the same batches.
			return func() (float64, error) {
				number++
				batch := numberedBatch(queue.name, number)
				proxy.Reset()
				began := time.Now()
				err := batch.invoke(ctx, worker)
				took := time.Since(began)
				if requests := proxy.Reset(); err == nil && requests != 2*batchSize {
					err = fmt.Errorf("%d new messages took %d requests", batchSize, requests)
				}
				return milliseconds(took), err
			}
		}
		took, err := inTurn(batchRounds, deliver(workers[0]), deliver(workers[1]))
		if err != nil {
			return nil, err
		}
		rows = append(rows, row{queue.measure + ", 5 ms a request", powertools, "ms", took[0], took[1], queue.target})
	}
	return rows, nil
}

// numberedBatch shares no order with a batch of another number.
func numberedBatch(queue string, number int) exchange {
	var batch events.SQSEvent
	for i := range batchSize {
		order := workload.NewOrder(1<<10, uint64(number*batchSize+i))
		batch.Records = append(batch.Records, events.SQSMessage{
			MessageId: order.OrderID, ReceiptHandle: "handle", Body: string(workload.JSON(order)),
			Attributes:  map[string]string{"MessageGroupId": "one", "ApproximateReceiveCount": "1"},
			EventSource: "aws:sqs", EventSourceARN: "arn:aws:sqs:us-east-1:123456789012:" + queue, AWSRegion: "us-east-1",
		})
	}
	return exchange{workload.JSON(batch), []byte(`{"batchItemFailures":[]}`)}
}
