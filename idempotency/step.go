package idempotency

import (
	"context"

	"github.com/lambdaonce/lambdaonce/internal/typed"
)

// Step runs fn once for the running call's key, and returns only when its outcome
// is stored. A later attempt gets that outcome, and fn does not run again.
//
//	charge, err := idempotency.Step(ctx, "charge", func(ctx context.Context, key string) (Charge, error) {
//		return provider.Charge(ctx, key, order.Amount)
//	})
//
// The key is Attempt.DownstreamKey(name). Send it with the remote call: after a
// crash between the effect and its outcome, fn runs again with the same key.
//
// The value is saved as JSON, and even the first attempt gets the decoded copy. A
// [Final] error is saved too, and comes back still marked Final: errors.As finds a
// *[FinalError] in it. Any other error is not saved. Writes attached inside fn
// commit with its value, or not at all.
//
// Steps are found by name, and any goroutine may run one. A name serves once in
// an attempt, steps do not nest, and a key may have 1,000. If a step's outcome
// cannot be stored or read, the call fails whatever the function goes on to do.
// In an unprotected call, fn just runs.
//
// One step's Final error cancels no other, even through errgroup.WithContext, so
// the function learns of all that it has to undo. Nor does it end the key while
// another step has no outcome, or before the attempt has come to all that ran earlier.
func Step[T any](ctx context.Context, name string, fn func(ctx context.Context, key string) (T, error)) (T, error) {
	return typed.Step(ctx, name, fn)
}
