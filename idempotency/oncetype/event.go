// Package oncetype defines the types that package idempotency shares with the
// library's inner layers. Use them by their names there:
//
//	config.Observer = func(ctx context.Context, event idempotency.Event) {
//		log.Println(event.Key, event.Outcome)
//	}
package oncetype

import "time"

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
	// StepsRun and StepsReplayed count this attempt's steps. StepsUnvisited counts
	// the saved ones that it finished without coming to, as after a renaming.
	StepsRun, StepsReplayed, StepsUnvisited int
	// Err is the error that the caller got.
	Err error
	// Fault is what went wrong without the caller being told.
	Fault error
	// Duration is the time from the derived key to the answer.
	Duration time.Duration
	// StoreRequests counts the requests to the store, repeats included.
	// StoreTime adds up the waits for them.
	StoreRequests int
	StoreTime     time.Duration
}
