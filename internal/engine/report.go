package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/lambdaonce/lambdaonce/idempotency/oncetype"
	"github.com/lambdaonce/lambdaonce/internal/fault"
)

func (c *Call) noteFault(doing string, err error) {
	c.event.Fault = errors.Join(c.event.Fault, fmt.Errorf("%s: %w", doing, err))
}

func (c *Call) noteUnvisited(ctx context.Context, steps []string) {
	if c.event.StepsUnvisited = len(steps); len(steps) > 0 {
		c.warn(ctx, "the function finished without coming to steps that had run; were they renamed?", slog.Any("steps", steps))
	}
}

// End gives back a claim that was not run, and then logs and observes the call,
// whose caller gets the given error. Final says that it is the key's Final error.
func (c *Call) End(ctx context.Context, err error, final bool) oncetype.Outcome {
	if c.held != nil {
		c.held.giveBack(ctx)
	}
	event := c.event
	event.Name, event.Key, event.Err = c.config.Name, c.Key(), err
	if event.Attempt == 0 {
		event.Outcome = outcomeWithoutRun(event.Outcome, err, final)
	}
	c.log(ctx, event)
	if c.config.Observer != nil {
		event.Duration = time.Since(c.began)
		event.StoreRequests, event.StoreTime = int(c.storeRequests.Load()), time.Duration(c.storeTime.Load())
		c.config.Observer(ctx, event)
	}
	return event.Outcome
}

func outcomeWithoutRun(sofar oncetype.Outcome, err error, final bool) oncetype.Outcome {
	switch {
	case sofar == oncetype.OutcomeRefused, sofar == oncetype.OutcomeReplayed && (err == nil || final):
		return sofar
	case errors.Is(err, fault.InProgress.Err):
		return oncetype.OutcomeInProgress
	case errors.Is(err, fault.Mismatch.Err):
		return oncetype.OutcomeMismatch
	case errors.Is(err, fault.Abandoned.Err):
		return oncetype.OutcomeAbandoned
	case errors.Is(err, fault.ResultLost.Err):
		return oncetype.OutcomeResultLost
	case errors.Is(err, fault.Store.Err):
		return oncetype.OutcomeStoreFailed
	case errors.Is(err, fault.BadInput.Err):
		return oncetype.OutcomeRefused
	case sofar == oncetype.OutcomeReplayed && !errors.Is(err, fault.NotStarted.Err):
		return sofar // the replay hook failed
	default:
		return oncetype.OutcomeNotStarted
	}
}
