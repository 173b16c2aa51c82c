package typed

import (
	"context"
	"errors"
	"fmt"

	"github.com/lambdaonce/lambdaonce/internal/engine"
	"github.com/lambdaonce/lambdaonce/internal/failure"
)

// endedByFinal reports whether a Final error cancelled the context, as
// errgroup.WithContext has the first error do.
func endedByFinal(ctx context.Context) bool {
	return ctx.Err() != nil && failure.IsMarked(context.Cause(ctx))
}

// OutlastFinal returns a context that ends as ctx does, unless a Final error
// cancels that: then it ends with its deadline or the attempt. A step that was cut
// off would leave an effect that the function cannot know of, and so cannot undo.
func OutlastFinal(ctx context.Context, journal *engine.Journal) (_ context.Context, stop func()) {
	attempt := context.Background() // of an unprotected call
	if journal != nil {
		attempt = journal.Running()
	}
	if done := ctx.Done(); done == nil || done == attempt.Done() {
		return ctx, func() {}
	}
	kept, stopTimer := context.WithoutCancel(ctx), func() {}
	if at, limited := ctx.Deadline(); limited {
		kept, stopTimer = context.WithDeadline(kept, at)
	}
	kept, cancel := context.WithCancelCause(kept)
	follow := func() {
		if endedByFinal(ctx) {
			if attempt.Err() != nil {
				cancel(context.Cause(attempt))
			}
		} else if errors.Is(ctx.Err(), context.Canceled) {
			cancel(context.Cause(ctx))
		}
	}
	follow()
	stopOwn, stopAttempt := context.AfterFunc(ctx, follow), context.AfterFunc(attempt, follow)
	return kept, func() { stopOwn(); stopAttempt(); cancel(nil); stopTimer() }
}

// DropForeignFinal keeps another's Final error from becoming an outcome here.
// net/http, for one, returns the cause of its context's end.
func DropForeignFinal(ctx context.Context, err error) error {
	if failure.IsMarked(err) && endedByFinal(ctx) {
		return fmt.Errorf("%v: %w", err, ctx.Err()) //nolint:errorlint // It must lose the mark.
	}
	return err
}
