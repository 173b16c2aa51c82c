// Package engine is the protocol, on bytes: claim, lease, journal and outcome.
//
//	call := eng.Begin(ctx, request)
//	defer func() { call.End(ctx, err, false) }()
//	err = call.Acquire(ctx)   // the key is ours, or call.Stored() has its outcome
//	err = call.Run(ctx, task) // without this, End gives the key back
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/lambdaonce/lambdaonce/idempotency/oncetype"
	"github.com/lambdaonce/lambdaonce/internal/engine/retry"
	"github.com/lambdaonce/lambdaonce/persistence"
)

const (
	defaultTTL = 24 * time.Hour
	// A crash is recovered before Lambda's first asynchronous retry, at 60 s.
	defaultLease        = 45 * time.Second
	defaultStoreTimeout = 3 * time.Second
)

// Config has the fields of idempotency.Config, which converts to it and explains them.
// The engine only carries those about keys and input.
type Config struct {
	Name             string
	Store            persistence.Store
	KeyPath          string
	KeyOptional      bool
	FingerprintPath  string
	TTL, Lease, Wait time.Duration
	HoldAbandoned    bool
	Resumable        bool
	CacheBytes       int
	StoreTimeout     time.Duration
	Codec            oncetype.Codec[[]byte]
	Format           persistence.Format
	Observer         func(context.Context, oncetype.Event)
	Logger           *slog.Logger
}

// Engine is what all calls of one function share.
type Engine struct {
	config Config
	cache  *cache // nil when off
	policy *retry.Policy
}

// New checks the Config and fills in its defaults. It sends no request.
func New(config Config) (*Engine, error) {
	if err := cmp.Or(
		CheckDuration("TTL", config.TTL), CheckDuration("Lease", config.Lease),
		CheckDuration("Wait", config.Wait), CheckDuration("StoreTimeout", config.StoreTimeout),
	); err != nil {
		return nil, err
	}
	if config.CacheBytes < 0 {
		return nil, fmt.Errorf("Config.CacheBytes: %d is negative", config.CacheBytes)
	}
	config.TTL = cmp.Or(config.TTL, defaultTTL)
	config.Lease = cmp.Or(config.Lease, defaultLease)
	config.StoreTimeout = cmp.Or(config.StoreTimeout, defaultStoreTimeout)

	var err error
	if config.Store, err = config.formattedStore(); err != nil {
		return nil, err
	}
	return &Engine{config: config, cache: newCache(config.CacheBytes), policy: retry.New(config.Store, config.StoreTimeout)}, nil
}

// CheckDuration refuses a field of a Config that was given as a bare number.
func CheckDuration(field string, value time.Duration) error {
	if value != 0 && value < time.Millisecond {
		return fmt.Errorf("%s: %v is under 1ms; give a time.Duration, such as 30*time.Second", "Config."+field, value)
	}
	return nil
}

// Config returns the settings in force.
func (e *Engine) Config() Config { return e.config }

func (c *Config) formattedStore() (persistence.Store, error) {
	if c.Store == nil {
		return nil, errors.New("Config.Store: required")
	}
	if err := persistence.Validate(c.Store); err != nil {
		return nil, fmt.Errorf("Config.Store: %w", err)
	}
	store, err := persistence.InFormat(c.Store, c.Format)
	if err != nil {
		return nil, fmt.Errorf("Config.Format: %w", err)
	}
	return store, nil
}
