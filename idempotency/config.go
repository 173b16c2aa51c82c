package idempotency

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/lambdaonce/lambdaonce/persistence"
)

const (
	defaultTTL = 24 * time.Hour
	// A crash is recovered before Lambda's first asynchronous retry, at 60 s.
	defaultLease        = 45 * time.Second
	defaultStoreTimeout = 3 * time.Second

	disabledVariable = "POWERTOOLS_IDEMPOTENCY_DISABLED"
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

	// CacheBytes is the memory for replaying outcomes without asking the store.
	// Default: no cache.
	CacheBytes int

	// StoreTimeout limits one store request. An outcome is retried for twice as
	// long. Default: 3 seconds.
	StoreTimeout time.Duration

	// Format is PowertoolsPython or PowertoolsTypeScript to use that language's
	// keys and items, with Name as the whole prefix. Default: this library's own.
	Format persistence.Format

	// Observer hears how each call ended, on the caller's goroutine. Default: none.
	Observer func(context.Context, Event)

	// Logger receives faults, and never an input, result or raw key.
	// Default: slog.Default().
	Logger *slog.Logger
}

// resolve checks the fields that are not about keys, and fills in defaults.
func (c Config) resolve() (Config, error) {
	for _, duration := range []struct {
		field string
		value time.Duration
	}{{"TTL", c.TTL}, {"Lease", c.Lease}, {"Wait", c.Wait}, {"StoreTimeout", c.StoreTimeout}} {
		if duration.value != 0 && duration.value < time.Millisecond {
			return c, fmt.Errorf("%s: %v is under 1ms; give a time.Duration, such as 30*time.Second",
				"Config."+duration.field, duration.value)
		}
	}
	if c.CacheBytes < 0 {
		return c, fmt.Errorf("Config.CacheBytes: %d is negative", c.CacheBytes)
	}
	c.TTL = cmp.Or(c.TTL, defaultTTL)
	c.Lease = cmp.Or(c.Lease, defaultLease)
	c.StoreTimeout = cmp.Or(c.StoreTimeout, defaultStoreTimeout)

	var err error
	c.Store, err = c.formattedStore()
	return c, err
}

func (c Config) formattedStore() (persistence.Store, error) {
	if store := reflect.ValueOf(c.Store); !store.IsValid() || store.Kind() == reflect.Pointer && store.IsNil() {
		return nil, errors.New("Config.Store: required")
	}
	if store, ok := c.Store.(persistence.Validator); ok {
		if err := store.Validate(); err != nil {
			return nil, fmt.Errorf("Config.Store: %w", err)
		}
	}
	if c.Format == persistence.Native {
		return c.Store, nil
	}
	formatter, ok := c.Store.(persistence.Formatter)
	if !ok {
		return nil, fmt.Errorf("Config.Format: %T cannot keep Powertools items; dynamostore can", c.Store)
	}
	store, err := formatter.WithFormat(c.Format)
	if err != nil {
		return nil, fmt.Errorf("Config.Format: %w", err)
	}
	return store, nil
}

func (c Config) logger() *slog.Logger { return cmp.Or(c.Logger, slog.Default()) }

// disabledByEnvironment reads Powertools' switch, in Powertools' spellings.
func disabledByEnvironment() (bool, error) {
	switch value := os.Getenv(disabledVariable); strings.ToLower(strings.TrimSpace(value)) {
	case "", "0", "n", "no", "f", "false", "off":
		return false, nil
	case "1", "y", "yes", "t", "true", "on":
	default:
		return false, fmt.Errorf("%s is %q; use true or false", disabledVariable, value)
	}
	onLambda := os.Getenv("AWS_LAMBDA_FUNCTION_NAME") != "" || os.Getenv("AWS_LAMBDA_RUNTIME_API") != ""
	if onLambda && os.Getenv("AWS_SAM_LOCAL") != "true" {
		return false, fmt.Errorf("%s would drop all protection in a deployed Lambda; "+
			"unset it, it is for tests and sam local", disabledVariable)
	}
	return true, nil
}
