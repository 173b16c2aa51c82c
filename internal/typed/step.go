package typed

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/lambdaonce/lambdaonce/internal/engine"
	"github.com/lambdaonce/lambdaonce/internal/engine/journal"
	"github.com/lambdaonce/lambdaonce/internal/engine/result"
	"github.com/lambdaonce/lambdaonce/internal/failure"
	"github.com/lambdaonce/lambdaonce/internal/json/govalue"
	"github.com/lambdaonce/lambdaonce/internal/json/jsonio"
)

// Step is idempotency.Step.
func Step[T any](ctx context.Context, name string, fn func(context.Context, string) (T, error)) (none T, err error) {
	attempt := engine.AttemptFrom(ctx)
	if err := checkStep(attempt, name, fn == nil, reflect.TypeFor[T]()); err != nil {
		return none, stepError(name, err)
	}
	ctx, stop := OutlastFinal(ctx, attempt.Journal)
	defer stop()
	inner, key := attempt.Inside(name), engine.DownstreamKey(attempt.Key, attempt.Nonce, name)
	var fresh *T // the decoded copy, if fn has just returned a value
	run := func() (outcome journal.Entry, _ error) {
		value, err := fn(engine.WithAttempt(ctx, inner), key)
		outcome, value, err = stepOutcome(attempt, name, value, DropForeignFinal(ctx, err))
		if outcome.Kind == journal.Value {
			fresh = &value
		}
		return outcome, err
	}
	var outcome journal.Entry
	if attempt.Journal == nil {
		outcome, err = run()
	} else {
		outcome, err = runOnce(ctx, inner, run)
	}
	if err != nil {
		return none, err
	} else if fresh != nil {
		return *fresh, nil
	}
	return readStep[T](attempt, outcome)
}

func checkStep(attempt *engine.Attempt, name string, noFunction bool, value reflect.Type) error {
	switch {
	case attempt == nil:
		return errors.New("it needs the context that the wrapped function or protected handler was given, " +
			"or in a unit test that of idempotencytest.WithAttempt")
	case attempt.Step != "":
		return fmt.Errorf("it is inside %q, and steps do not nest; call it after that one returns", attempt.Step)
	case noFunction:
		return errors.New("its function is nil")
	}
	if err := journal.CheckStepName(name); err != nil {
		return err
	}
	if encrypted, otherCodec := attempt.Journal.Secrecy(); otherCodec && !encrypted {
		return errNoSeal
	}
	if err := govalue.CheckType(value); err != nil {
		return fmt.Errorf("its value cannot be saved: %w", err)
	}
	return nil
}

// runOnce returns the step's saved outcome, or runs it and saves that.
func runOnce(ctx context.Context, step *engine.Attempt, run func() (journal.Entry, error)) (outcome journal.Entry, _ error) {
	// Also on a replay, so that every attempt refuses the same code.
	if err := step.Pending.Enter(); err != nil {
		return outcome, stepError(step.Step, err)
	}
	defer step.Pending.Discard()
	saved, err := step.Journal.Visit(ctx, journal.Value, step.Step)
	switch {
	case saved != nil:
		return *saved, nil
	case errors.Is(err, engine.ErrVisited):
		err = errors.New("its name was used before in this attempt; give each step its own, and put any retry loop inside the step")
	case err == nil:
		err = step.Journal.Start(ctx)
	}
	if err != nil {
		return outcome, stepError(step.Step, err)
	}
	err = step.Journal.Track(ctx, step.Step, func() (err error) {
		if outcome, err = run(); err != nil {
			return err
		}
		return step.Journal.Save(ctx, outcome, step.Pending.Close(outcome.Kind == journal.Failure))
	})
	return outcome, err
}

// stepOutcome encodes how a step ended, and gives its value as a retry would read
// it. It passes an ordinary error on.
func stepOutcome[T any](attempt *engine.Attempt, name string, value T, err error) (journal.Entry, T, error) {
	entry := journal.Entry{Kind: journal.Value, Name: name}
	if failed := failure.Of(err); failed != nil {
		entry.Kind = journal.Failure
		entry.Data, err = jsonio.Encode(failure.Store(protect(attempt, failed)))
	} else if err != nil {
		return entry, value, err
	} else {
		entry.Data, value, err = jsonio.RoundTrip(value)
	}
	if err != nil {
		err = attempt.Journal.Withhold(fmt.Errorf("idempotency: step %q ran, but its value cannot be saved: %w", name, encodeError{err}))
	}
	return entry, value, err
}

// readStep decodes a saved outcome. A failure is marked again, so
// that a function that returns it ends its key.
func readStep[T any](attempt *engine.Attempt, entry journal.Entry) (value T, err error) {
	if entry.Kind == journal.Value {
		value, err = jsonio.DecodeExact[T](entry.Data)
	} else if stored, damage := jsonio.Decode[result.Failure](entry.Data); damage == nil {
		return value, failure.Mark(protect(attempt, failure.Restore(stored)))
	} else {
		err = damage
	}
	if err != nil {
		var none T
		return none, attempt.Journal.Withhold(unreadable(err, "the saved value of step %q of %s no longer fits its type", entry.Name, attempt.Key))
	}
	return value, nil
}

func protect(attempt *engine.Attempt, failed *failure.FinalError) *failure.FinalError {
	encrypted, otherCodec := attempt.Journal.Secrecy()
	return failure.Protect(failed, encrypted, otherCodec)
}

func stepError(name string, err error) error {
	return fmt.Errorf("idempotency: step %.*q did not run: %w", journal.MaxStepName, name, err)
}
