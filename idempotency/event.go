package idempotency

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/lambdaonce/lambdaonce/internal/fault"
)

// Outcome is how a call ended.
type Outcome string

// Outcomes of calls in which the function ran.
const (
	// OutcomeCompleted: the result is stored.
	OutcomeCompleted Outcome = "completed"
	// OutcomeFinal: a Final error is stored.
	OutcomeFinal Outcome = "final"
	// OutcomeFailed: the function or one of its attached writes failed, and the
	// key is released.
	OutcomeFailed Outcome = "failed"
	// OutcomeInterrupted: the function panicked, timed out or was cancelled, and
	// the attempt is abandoned.
	OutcomeInterrupted Outcome = "interrupted"
	// OutcomeUnstored: the caller got the outcome, but a retry will not.
	OutcomeUnstored Outcome = "unstored"
	// OutcomeLeaseLost: another attempt had the key by the time this one ended.
	OutcomeLeaseLost Outcome = "lease_lost"
	// OutcomeUnprotected: the call ran without a record.
	OutcomeUnprotected Outcome = "unprotected"
)

// Outcomes of calls in which it did not.
const (
	// OutcomeReplayed: the caller got the stored result or Final error.
	OutcomeReplayed Outcome = "replayed"
	// OutcomeInProgress goes with ErrInProgress.
	OutcomeInProgress Outcome = "in_progress"
	// OutcomeMismatch goes with ErrMismatch.
	OutcomeMismatch Outcome = "mismatch"
	// OutcomeAbandoned goes with ErrAbandoned.
	OutcomeAbandoned Outcome = "abandoned"
	// OutcomeResultLost goes with ErrResultLost.
	OutcomeResultLost Outcome = "result_lost"
	// OutcomeStoreFailed goes with ErrStore. The function did run if it was the
	// commit of attached writes that failed.
	OutcomeStoreFailed Outcome = "store_failed"
	// OutcomeRefused: the input was bad, or gave no key.
	OutcomeRefused Outcome = "refused"
	// OutcomeNotStarted: time ran out, or an earlier message of its batch failed.
	OutcomeNotStarted Outcome = "not_started"
)

// Event is what Config.Observer hears, once for each call.
type Event struct {
	// Name is Config.Name.
	Name string
	// Key is the record's key, as stored, or empty if the call had none.
	Key     string
	Outcome Outcome
	// Attempt is the number of the attempt that this call ran, or 0.
	Attempt int
	// Takeover says that this attempt followed an abandoned one.
	Takeover bool
	// Cached says that a replay came from the local cache.
	Cached bool
	// Err is the error that the caller got.
	Err error
	// Fault is what went wrong without the caller being told.
	Fault error
	// Duration is the time from the derived key to the answer.
	Duration time.Duration
	// StoreRequests counts the calls on the store, and StoreTime adds them up.
	StoreRequests int
	StoreTime     time.Duration
}

func (c *call) noteFault(doing string, err error) {
	c.event.Fault = errors.Join(c.event.Fault, fmt.Errorf("%s: %w", doing, err))
}

// report logs and observes a call that ended with the given error.
func (c *call) report(ctx context.Context, err error) {
	event := c.event
	event.Name, event.Key, event.Err = c.Name, c.Key, err
	if event.Attempt == 0 {
		event.Outcome = outcomeWithoutRun(event.Outcome, err)
	}
	c.log(ctx, event)
	if c.Observer != nil {
		event.Duration = time.Since(c.began)
		event.StoreRequests, event.StoreTime = int(c.storeRequests.Load()), time.Duration(c.storeTime.Load())
		c.Observer(ctx, event)
	}
}

func outcomeWithoutRun(sofar Outcome, err error) Outcome {
	_, final := errors.AsType[*FinalError](err)
	switch {
	case sofar == OutcomeRefused, sofar == OutcomeReplayed && (err == nil || final):
		return sofar
	case errors.Is(err, ErrInProgress):
		return OutcomeInProgress
	case errors.Is(err, ErrMismatch):
		return OutcomeMismatch
	case errors.Is(err, ErrAbandoned):
		return OutcomeAbandoned
	case errors.Is(err, ErrResultLost):
		return OutcomeResultLost
	case errors.Is(err, ErrStore):
		return OutcomeStoreFailed
	case errors.Is(err, ErrBadInput):
		return OutcomeRefused
	case sofar == OutcomeReplayed && !errors.Is(err, ErrNotStarted):
		return sofar // the replay hook failed
	default:
		return OutcomeNotStarted
	}
}

// log reports what an operator should know of. It leaves out the errors of the
// function, of hooks and of codecs, which may quote the payload.
func (c *call) log(ctx context.Context, event Event) {
	level, cause := slog.LevelError, event.Fault
	var message string
	switch {
	case event.Outcome == OutcomeUnstored:
		message = "the outcome was returned but not stored"
	case event.Outcome == OutcomeStoreFailed:
		message, cause = "the store failed", errors.Join(unlessWrapped[fault.StoreError](event.Err), event.Fault)
	case event.Outcome == OutcomeResultLost:
		message = "a stored result cannot be replayed"
	case event.Outcome == OutcomeAbandoned:
		message = "an abandoned attempt waits for an operator"
	case event.Outcome == OutcomeLeaseLost:
		message = "the function outlived its lease"
	case event.Outcome == OutcomeUnprotected && event.Fault != nil:
		level, message, cause = slog.LevelWarn, "a call without a key ran unprotected", unlessWrapped[fault.NoKeyError](cause)
	case event.Fault != nil:
		message = "the key stays held until its lease ends"
	case event.Takeover:
		level, message = slog.LevelWarn, "the function ran again after an abandoned attempt"
	default:
		return
	}
	attrs := []slog.Attr{
		slog.String("name", event.Name), slog.String("key", event.Key),
		slog.String("outcome", string(event.Outcome)), slog.Int("attempt", event.Attempt),
	}
	if cause != nil {
		attrs = append(attrs, slog.String("error", cause.Error()))
	}
	c.logger().LogAttrs(ctx, level, "idempotency: "+message, attrs...)
}

// unlessWrapped returns an error of the given kind, or nil if a hook has put its own text around it.
func unlessWrapped[Kind error](err error) error {
	if _, own := err.(Kind); own { //nolint:errorlint // only the outermost matters
		return err
	}
	return nil
}
