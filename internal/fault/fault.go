// Package fault holds the errors that callers match with errors.Is.
//
// Lambda reports an error under the name of its outermost Go type, and Step
// Functions matches on that name, so each kind is a type of its own.
package fault

import "fmt"

// The kinds. Their names are part of the API.
type (
	// NoKeyError is a call whose key is missing or empty.
	NoKeyError struct{ detail }
	// BadInputError is an input that cannot be read, or is ambiguous or too large.
	BadInputError struct{ detail }
	// InProgressError is a key that another attempt holds.
	InProgressError struct{ detail }
	// MismatchError is a key used again with another fingerprint.
	MismatchError struct{ detail }
	// LeaseLostError is an attempt that lost its key before it finished.
	LeaseLostError struct{ detail }
	// AbandonedError is a key that waits for an operator.
	AbandonedError struct{ detail }
	// ResultLostError is a completed key whose result cannot be given.
	ResultLostError struct{ detail }
	// StoreError is a store that failed.
	StoreError struct{ detail }
	// NotStartedError is a call whose time ran out before the function began.
	NotStartedError struct{ detail }
)

// The sentinels, one for each kind.
var (
	ErrNoKey      error = NoKeyError{detail{summary: "no idempotency key"}}
	ErrBadInput   error = BadInputError{detail{summary: "bad input"}}
	ErrInProgress error = InProgressError{detail{summary: "already in progress"}}
	ErrMismatch   error = MismatchError{detail{summary: "key reused with different input"}}
	ErrLeaseLost  error = LeaseLostError{detail{summary: "lease lost"}}
	ErrAbandoned  error = AbandonedError{detail{summary: "attempt abandoned"}}
	ErrResultLost error = ResultLostError{detail{summary: "result lost"}}
	ErrStore      error = StoreError{detail{summary: "store failed"}}
	ErrNotStarted error = NotStartedError{detail{summary: "not started"}}
)

// NoKey returns an error that matches ErrNoKey. Like its siblings, it formats
// as fmt.Errorf does.
func NoKey(format string, args ...any) error {
	return NoKeyError{explain(ErrNoKey, format, args...)}
}

// BadInput returns an error that matches ErrBadInput.
func BadInput(format string, args ...any) error {
	return BadInputError{explain(ErrBadInput, format, args...)}
}

// InProgress returns an error that matches ErrInProgress.
func InProgress(format string, args ...any) error {
	return InProgressError{explain(ErrInProgress, format, args...)}
}

// Mismatch returns an error that matches ErrMismatch.
func Mismatch(format string, args ...any) error {
	return MismatchError{explain(ErrMismatch, format, args...)}
}

// LeaseLost returns an error that matches ErrLeaseLost.
func LeaseLost(format string, args ...any) error {
	return LeaseLostError{explain(ErrLeaseLost, format, args...)}
}

// Abandoned returns an error that matches ErrAbandoned.
func Abandoned(format string, args ...any) error {
	return AbandonedError{explain(ErrAbandoned, format, args...)}
}

// ResultLost returns an error that matches ErrResultLost.
func ResultLost(format string, args ...any) error {
	return ResultLostError{explain(ErrResultLost, format, args...)}
}

// Store returns an error that matches ErrStore.
func Store(format string, args ...any) error {
	return StoreError{explain(ErrStore, format, args...)}
}

// NotStarted returns an error that matches ErrNotStarted.
func NotStarted(format string, args ...any) error {
	return NotStartedError{explain(ErrNotStarted, format, args...)}
}

// detail is the body of every kind. A sentinel has only the summary.
type detail struct {
	summary  string
	sentinel error
	cause    error
}

func explain(sentinel error, format string, args ...any) detail {
	return detail{sentinel: sentinel, cause: fmt.Errorf(format, args...)}
}

func (d detail) Error() string {
	if d.sentinel == nil {
		return "idempotency: " + d.summary
	}
	return d.sentinel.Error() + ": " + d.cause.Error()
}

func (d detail) Is(target error) bool { return target == d.sentinel }

func (d detail) Unwrap() error { return d.cause }
