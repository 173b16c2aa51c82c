package idempotency

import "github.com/lambdaonce/lambdaonce/idempotency/oncetype"

// Hooks are the optional settings that depend on a function's types: Key, Codec
// and OnReplay.
type Hooks[In, Out any] = oncetype.Hooks[In, Out]

// Codec turns a value into stored bytes and back. The key is the record's, for
// use as associated data. For Config.Codec, T is []byte.
//
//	Encode(ctx context.Context, key string, value T) ([]byte, error)
//	Decode(ctx context.Context, key string, data []byte) (T, error)
type Codec[T any] = oncetype.Codec[T]

// Replay describes a call that is answered with a stored result.
type Replay[In any] = oncetype.Replay[In]

// Event is what Config.Observer hears, once for each call.
type Event = oncetype.Event

// Outcome is how a call ended.
type Outcome = oncetype.Outcome

// The outcomes, which [oncetype.Outcome] explains.
const (
	OutcomeCompleted   = oncetype.OutcomeCompleted
	OutcomeFinal       = oncetype.OutcomeFinal
	OutcomeFailed      = oncetype.OutcomeFailed
	OutcomeInterrupted = oncetype.OutcomeInterrupted
	OutcomeUnstored    = oncetype.OutcomeUnstored
	OutcomeLeaseLost   = oncetype.OutcomeLeaseLost
	OutcomeUnprotected = oncetype.OutcomeUnprotected
	OutcomeReplayed    = oncetype.OutcomeReplayed
	OutcomeInProgress  = oncetype.OutcomeInProgress
	OutcomeMismatch    = oncetype.OutcomeMismatch
	OutcomeAbandoned   = oncetype.OutcomeAbandoned
	OutcomeResultLost  = oncetype.OutcomeResultLost
	OutcomeStoreFailed = oncetype.OutcomeStoreFailed
	OutcomeRefused     = oncetype.OutcomeRefused
	OutcomeNotStarted  = oncetype.OutcomeNotStarted
)

// NoResult is the result of a function that returns only an error. Its JSON is null.
type NoResult struct{}

// MarshalJSON returns null.
func (NoResult) MarshalJSON() ([]byte, error) { return []byte("null"), nil }

// UnmarshalJSON accepts any stored result.
func (*NoResult) UnmarshalJSON([]byte) error { return nil }
