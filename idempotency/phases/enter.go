package phases

import (
	"context"
	"errors"
	"reflect"
	"runtime"
	"sync"
	"weak"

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
	if _, inStep := progress.(sealed); inStep || !reserve(progress) {
		return nil, nil, errSecondRun
	}
	return context.WithValue(ctx, port.ProgressKey{}, sealed{}), progress, nil
}

// sealed is the progress that a step sees. Only idempotency.Attach can reach it.
type sealed struct{ port.Progress }

func (sealed) Attach([]persistence.Write, bool) error {
	return errors.New("phases: a step cannot use idempotency.Attach; Prepare and Finish add writes to their Tx")
}

// reserved marks the attempts that have had their run. Two functions share
// nothing else, and a mark lasts no longer than its attempt's memory.
var reserved sync.Map

// reserve reports whether this is the first run of the attempt.
func reserve(progress port.Progress) bool {
	attempt := (*byte)(reflect.ValueOf(progress).UnsafePointer())
	mark := weak.Make(attempt)
	_, taken := reserved.LoadOrStore(mark, nil)
	if !taken {
		runtime.AddCleanup(attempt, reserved.Delete, any(mark))
	}
	return !taken
}
