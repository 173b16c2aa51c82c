package port

import (
	"context"

	"github.com/lambdaonce/lambdaonce/persistence"
)

// Progress lets a running function leave state for the next attempt and commit
// writes with its record. It is safe for concurrent use, and refuses changes
// once the function has returned.
type Progress interface {
	// Reserve reports true to its first caller alone: a record holds one state.
	Reserve() bool

	// Withhold makes the attempt fail with the reason even if the function goes
	// on to return a result or a Final error.
	Withhold(reason error)

	// Saved returns the state that this or an earlier attempt stored, or nil.
	Saved(ctx context.Context) ([]byte, error)

	// Save stores the state now, in one transaction with the writes. After an
	// error the caller must not act on the state: only a later attempt's Saved
	// tells whether it was stored.
	Save(ctx context.Context, state []byte, writes []persistence.Write) error

	// SaveOnFailure has the state stored with the release, if the function
	// fails, at no extra request.
	SaveOnFailure(state []byte) error

	// Attach adds writes to commit with the outcome. A Final error drops them
	// unless evenIfFinal is set; any other error always does.
	Attach(writes []persistence.Write, evenIfFinal bool) error

	// CountAsFinal has the result commit only the writes that a Final error would.
	CountAsFinal()
}

// ProgressKey is the context key of the running attempt's Progress.
type ProgressKey struct{}

// ProgressFrom returns the innermost call's Progress, or false if that call is
// unprotected or there is none.
func ProgressFrom(ctx context.Context) (Progress, bool) {
	progress, ok := ctx.Value(ProgressKey{}).(Progress)
	return progress, ok
}
