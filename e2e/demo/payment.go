package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/lambdaonce/lambdaonce/e2e/rig"
	"github.com/lambdaonce/lambdaonce/examples/provider"
)

const inProgress = "InProgressError"

type paymentScene struct {
	*stage
	function rig.Function
	workers  []*rig.Worker
	reported providerWork
}

type providerWork struct{ requests, charges int }

func playPayment(ctx context.Context, s *stage) error {
	function, err := s.function(ctx, "examples/payment")
	if err != nil {
		return err
	}
	workers, err := s.start(ctx, function, 4)
	if err != nil {
		return err
	}
	p := &paymentScene{stage: s, function: function, workers: workers}

	first := pay(ctx, workers[0], "pay_1", "tok_visa", 4200)
	p.report("first call", first, "receipt ch_1 for 4200", providerWork{1, 1})
	p.report("retry on another process", pay(ctx, workers[1], "pay_1", "tok_visa", 4200), first, providerWork{})
	p.report("same key, another amount", pay(ctx, workers[2], "pay_1", "tok_visa", 9900), "MismatchError", providerWork{})
	p.report("declined card, sent twice",
		pay(ctx, workers[0], "pay_2", provider.DeclinedCard, 500)+", then "+pay(ctx, workers[1], "pay_2", provider.DeclinedCard, 500),
		"DeclinedError, then DeclinedError", providerWork{1, 0})
	p.duplicates(ctx)
	return p.crash(ctx)
}

func (p *paymentScene) duplicates(ctx context.Context) {
	const copies, receipt = 20, "receipt ch_2 for 1500"
	// A provider takes a moment, and the duplicates arrive within it.
	_, resume := p.provider.StallNext()
	defer time.AfterFunc(200*time.Millisecond, resume).Stop()

	answers := make([]string, copies)
	var calls sync.WaitGroup
	for i := range answers {
		calls.Go(func() { answers[i] = pay(ctx, p.workers[i%len(p.workers)], "pay_3", "tok_visa", 1500) })
	}
	calls.Wait()

	count := map[string]int{}
	for _, answer := range answers {
		count[answer]++
	}
	expect(p.stage, fmt.Sprint("duplicates with the receipt or told to retry, of ", count), count[receipt]+count[inProgress], copies)
	expect(p.stage, "a duplicate has the receipt", count[receipt] > 0, true)
	p.tally(fmt.Sprintf("%d at once on %d processes", copies, len(p.workers)),
		fmt.Sprintf("receipt x%d, %s x%d", count[receipt], inProgress, count[inProgress]), providerWork{1, 1})
}

func (p *paymentScene) crash(ctx context.Context) error {
	// A lease ends soon after the invocation's deadline, so this shortens the wait.
	hasty := p.function
	hasty.Timeout = 2 * time.Second
	doomed, err := p.start(ctx, hasty, 1)
	if err != nil {
		return err
	}
	charged, resume := p.provider.StallNext()
	defer resume()
	attempt := func(worker *rig.Worker) string { return pay(ctx, worker, "pay_4", "tok_visa", 800) }

	lost := make(chan string, 1)
	go func() { lost <- attempt(doomed[0]) }()
	select {
	case <-charged:
		doomed[0].Kill()
	case answer := <-lost:
		return fmt.Errorf("the function answered before it reached the provider: %s", answer)
	}
	killed := time.Now()
	p.report("killed just after charging", <-lost+"; retry: "+attempt(p.workers[0]), "no answer; retry: "+inProgress, providerWork{1, 1})

	answer := inProgress
	for answer == inProgress && time.Since(killed) < time.Minute {
		time.Sleep(100 * time.Millisecond)
		answer = attempt(p.workers[0])
	}
	p.report(fmt.Sprintf("retry %.0f s later, lease over", time.Since(killed).Seconds()), answer, "receipt ch_3 for 800", providerWork{1, 0})
	return nil
}

func (p *paymentScene) report(action, answer, want string, work providerWork) {
	expect(p.stage, action, answer, want)
	p.tally(action, answer, work)
}

// tally prints a step with what the provider has done since the step before.
func (p *paymentScene) tally(action, answer string, want providerWork) {
	total := providerWork{p.provider.Requests(), len(p.provider.Charges())}
	got := providerWork{total.requests - p.reported.requests, total.charges - p.reported.charges}
	p.reported = total
	expect(p.stage, action+": provider calls and charges", got, want)
	p.say(action, answer, fmt.Sprintf("provider calls %d, charges %d", got.requests, got.charges))
}

// pay invokes the function and sums up its answer.
func pay(ctx context.Context, worker *rig.Worker, id, card string, amount int) string {
	return summarize(worker.Invoke(ctx, fmt.Appendf(nil,
		`{"userId": "u_1", "paymentId": %q, "card": %q, "amount": %d, "currency": "EUR"}`, id, card, amount)))
}

func summarize(result []byte, err error) string {
	if failure, ok := errors.AsType[*rig.FunctionError](err); ok {
		return failure.Type
	}
	if errors.Is(err, rig.ErrExited) {
		return "no answer"
	}
	var receipt struct {
		ChargeID string
		Amount   int
	}
	if err == nil {
		err = json.Unmarshal(result, &receipt)
	}
	if err != nil {
		return err.Error()
	}
	return fmt.Sprintf("receipt %s for %d", receipt.ChargeID, receipt.Amount)
}
