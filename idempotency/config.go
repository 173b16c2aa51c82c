package idempotency

import (
	"context"
	"log/slog"
	"time"

	"github.com/lambdaonce/lambdaonce/persistence"
)

// Values of Config.Format, for a table shared with functions that use Powertools.
const (
	PowertoolsPython     = persistence.PowertoolsPython
	PowertoolsTypeScript = persistence.PowertoolsTypeScript
)

// Config says how calls are told apart and where their records are kept.
type Config struct {
	// Name is the namespace of the keys. Functions that share a store need
	// different names, and a changed name forgets every earlier call. Required.
	Name string

	// Store keeps the records. Required.
	Store persistence.Store

	// KeyPath is the JMESPath expression that selects the key from the input.
	// Default: the whole input.
	KeyPath string

	// KeyOptional runs a call that has no key unprotected, and reports it.
	// Default: such a call is refused with ErrNoKey.
	KeyOptional bool

	// FingerprintPath selects what must not change when a key is used again; a
	// change is refused with ErrMismatch. Default: nothing, but the whole input
	// for CallWithKey.
	FingerprintPath string

	// TTL is how long an outcome is replayed. Default: 24 hours.
	TTL time.Duration

	// Lease is how long a crashed attempt keeps its key. A running function
	// renews it, so it need not cover the function's duration. On Lambda it ends
	// soon after the invocation's deadline at the latest. Default: 45 seconds.
	Lease time.Duration

	// Wait is how long a duplicate waits for the running attempt's outcome before
	// it gets ErrInProgress. Default: it does not wait.
	Wait time.Duration

	// HoldAbandoned refuses a key with ErrAbandoned after any failure of a function
	// that has started, until an operator decides. Only a [NoEffect] error frees
	// it. Default: the next call runs again, with Attempt.Uncertain set.
	HoldAbandoned bool

	// Resumable saves the input with the claim, so that package sweep can finish a
	// call that nobody retries. Every attempt, the first too, then gets the saved
	// input as its JSON decodes. It is kept until the key has a result or a Final
	// error. Default: no input is stored.
	Resumable bool

	// CacheBytes is the memory for replaying outcomes without asking the store.
	// Default: no cache.
	CacheBytes int

	// StoreTimeout limits one store request. A claim that fails is repeated for
	// as long, and an outcome for almost four times as long. Default: 3 seconds.
	StoreTimeout time.Duration

	// Codec changes the bytes that are stored of your data, to encrypt them: the
	// result, a Final error, the saved input, steps and phases.
	// Default: they are stored in clear.
	Codec Codec[[]byte]

	// Format is PowertoolsPython or PowertoolsTypeScript to use that language's
	// keys and items, with Name as the whole prefix. Default: this library's own.
	Format persistence.Format

	// Observer hears how each call ended, on the caller's goroutine. Default: none.
	Observer func(context.Context, Event)

	// Logger receives faults, and never an input, result or raw key.
	// Default: slog.Default(), but JSON lines where Lambda's log format is JSON
	// and the program has set no default of its own.
	Logger *slog.Logger
}
