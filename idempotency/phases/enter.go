package phases

import (
	"context"
	"errors"

	"github.com/lambdaonce/lambdaonce/internal/engine"
)

const oneToAKey = "a record holds the state of one remote call, so give each its own idempotency.Wrap and key"

var (
	errUnprotected = errors.New("phases: the context is not that of a protected call, so there is nowhere to save the request; " +
		"run the function inside idempotency.Wrap, a batch adapter or httpkey, with a key")
	errSecondRun = errors.New("phases: this call has already run a function of phases; " + oneToAKey)
)

var errAttach = errors.New("phases: a step cannot use idempotency.Attach; Prepare and Finish add writes to their Tx")

// enter takes the attempt's journal for one run, and returns the context for
// the steps, through which they cannot attach writes.
func enter(ctx context.Context) (context.Context, *engine.Attempt, error) {
	attempt := engine.AttemptFrom(ctx)
	if attempt == nil || attempt.Journal == nil {
		return nil, nil, errUnprotected
	}
	if !attempt.Journal.Reserve() {
		return nil, nil, errSecondRun
	}
	sealed := *attempt
	sealed.Pending = engine.NoWrites(errAttach)
	return engine.WithAttempt(ctx, &sealed), attempt, nil
}
