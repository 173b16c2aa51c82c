package main

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"golang.org/x/sync/errgroup"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
)

const (
	workersEach = 3
	// maxServed retires a process before the rig has to drop any of its log.
	maxServed = 500
)

// deliver returns once every copy of every message is acknowledged, or at the limit.
func (t *trial) deliver(ctx context.Context, limit time.Duration) error {
	workers, ctx := errgroup.WithContext(ctx)
	open, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for _, name := range examplesOf(t.messages) {
		own := slices.DeleteFunc(slices.Clone(t.messages), func(m *message) bool { return m.example != name })
		q := newQueue(own)
		for range workersEach {
			workers.Go(func() error {
				for q.left.Load() > 0 && open.Err() == nil {
					worker, err := t.functions[name].Start(ctx)
					if err != nil {
						return err
					}
					t.feed(open, name, worker, q)
					worker.Close()
					t.readLog(worker.Logs())
				}
				return ctx.Err()
			})
		}
	}
	return workers.Wait()
}

// feed plays Lambda to one process, until that is killed or has done its share.
func (t *trial) feed(ctx context.Context, name example, worker *rig.Worker, q *queue) {
	size, invoke := 1, invokeDirectly
	if name.batchSize() > 0 {
		size, invoke = name.batchSize(), invokeWithBatch
	}
	usual := 20 * time.Millisecond // the length of an invocation
	for served := 0; served < maxServed; served += size {
		batch := q.receive(ctx, size)
		if len(batch) == 0 {
			return
		}
		spare := func() bool { return true }
		if t.chaos.strikes(killRate) {
			spare = time.AfterFunc(rand.N(usual), worker.Kill).Stop
		}
		began := time.Now()
		answers, err := invoke(ctx, worker, batch)
		killed := !spare()
		usual = (3*usual + min(time.Since(began), 4*usual)) / 4
		t.settle(q, batch, answers)

		switch failure, failed := errors.AsType[*rig.FunctionError](err); {
		case killed:
			t.chaos.count("processes killed at random")
			return
		case failed:
			t.chaos.count("invocations failed with " + failure.Type)
		case errors.Is(err, rig.ErrTimedOut):
			t.chaos.count("processes killed at their timeout")
			return
		case err != nil:
			t.chaos.count("invocations ended by: " + err.Error())
			return
		}
	}
}

// settle takes an answer for each acknowledged message, by its place in the batch.
func (t *trial) settle(q *queue, batch []*message, answers map[int]string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, m := range batch {
		m.deliveries++
		if answer, acknowledged := answers[i]; acknowledged {
			m.answers = append(m.answers, answer)
			q.acknowledge()
		} else {
			q.redeliver(m)
		}
	}
}

func invokeDirectly(ctx context.Context, worker *rig.Worker, batch []*message) (map[int]string, error) {
	result, err := worker.Invoke(ctx, batch[0].body())
	if failure, ok := errors.AsType[*rig.FunctionError](err); ok && failure.Type == "DeclinedError" {
		return map[int]string{0: failure.Message}, nil
	} else if err != nil {
		return nil, err
	}
	return map[int]string{0: string(result)}, nil
}

func invokeWithBatch(ctx context.Context, worker *rig.Worker, batch []*message) (map[int]string, error) {
	var event events.SQSEvent
	for i, m := range batch {
		event.Records = append(event.Records, events.SQSMessage{MessageId: strconv.Itoa(i), Body: string(m.body()), EventSource: "aws:sqs"})
	}
	payload, err := json.Marshal(event)
	if err != nil {
		return nil, err
	}
	if payload, err = worker.Invoke(ctx, payload); err != nil {
		return nil, err
	}
	var response events.SQSEventResponse
	if err := json.Unmarshal(payload, &response); err != nil {
		return nil, err
	}
	answers := map[int]string{}
	for i, record := range event.Records {
		if !slices.Contains(response.BatchItemFailures, events.SQSBatchItemFailure{ItemIdentifier: record.MessageId}) {
			answers[i] = "shipped"
		}
	}
	return answers, nil
}
