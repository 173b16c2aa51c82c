package phases

import (
	"context"
	"errors"

	"github.com/lambdaonce/lambdaonce/internal/port"
	"github.com/lambdaonce/lambdaonce/persistence"
)

const oneToAKey = "a record holds the state of one remote call, so give each its own idempotency.Wrap and key"

var (
	errUnprotected = errors.New("phases: the context is not that of a protected call, so there is nowhere to save the request; " +
		"run the function inside idempotency.Wrap, a batch adapter or httpkey, with a key")
	errSecondRun = errors.New("phases: this call has already run a function of phases; " + oneToAKey)
)

// enter takes the attempt's progress for one run, and returns the context for
// the steps, through which they cannot reach it.
func enter(ctx context.Context) (context.Context, port.Progress, error) {
	progress, protected := port.ProgressFrom(ctx)
	if !protected {
		return nil, nil, errUnprotected
	}
	if !progress.Reserve() {
		return nil, nil, errSecondRun
	}
	return context.WithValue(ctx, port.ProgressKey{}, sealed{progress}), progress, nil
}

// sealed is the progress that a step sees.
type sealed struct{ port.Progress }

func (sealed) Attach([]persistence.Write, bool) error {
	return errors.New("phases: a step cannot use idempotency.Attach; Prepare and Finish add writes to their Tx")
}
