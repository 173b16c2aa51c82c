package phases

import (
	"context"
	"errors"
	"fmt"

	"github.com/lambdaonce/lambdaonce/internal/engine"
)

const oneToAKey = "a key serves one, so make further remote calls with idempotency.Step"

var (
	errUnprotected = errors.New("phases: the context is not that of a protected call, so there is nowhere to save the request; " +
		"run the function inside idempotency.Wrap, a batch adapter or httpkey, with a key")
	errSecondRun = errors.New("phases: this call has already run a function of phases; " + oneToAKey)
)

var errAttach = errors.New("phases: a step cannot use idempotency.Attach; only Prepare and Finish write, to their Tx or in an open transaction")

// enter returns the running attempt, and the context for the phases, through which
// they can neither attach writes nor run steps.
func enter(ctx context.Context, name string) (context.Context, *engine.Attempt, error) {
	attempt := engine.AttemptFrom(ctx)
	if attempt == nil || attempt.Journal == nil {
		return nil, nil, errUnprotected
	} else if attempt.Step != "" {
		return nil, nil, fmt.Errorf("phases: %q cannot run inside %q; call it after that one returns", name, attempt.Step)
	}
	return lend(engine.WithAttempt(ctx, attempt.Inside(name)), nil), attempt, nil
}

// lend returns the context for a phase that may begin the lender's transaction.
func lend(ctx context.Context, lender *engine.Pending) context.Context {
	inner := *engine.AttemptFrom(ctx)
	inner.Pending = engine.NoWrites(errAttach, lender)
	return engine.WithAttempt(ctx, &inner)
}
