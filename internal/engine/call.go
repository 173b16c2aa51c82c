package engine

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/lambdaonce/lambdaonce/idempotency/oncetype"
	"github.com/lambdaonce/lambdaonce/internal/engine/journal"
	"github.com/lambdaonce/lambdaonce/internal/engine/result"
	"github.com/lambdaonce/lambdaonce/internal/engine/retry"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// maxRounds bounds each loop that repeats because a record changed under it.
const maxRounds = 8

// Request asks for one key.
type Request struct {
	Key, Fingerprint string
	// TTL, if set, replaces the configured one.
	TTL time.Duration
	// Recurring says that the key may stand for a new request once its record
	// has expired, so that each record needs downstream keys of its own.
	Recurring bool
	// Timeout, if set, ends the function's context and its renewals.
	Timeout time.Duration
	// BatchEnd, if set, is when the work of all calls in this invocation must end.
	// Their answer is then worth more than one call's record, and is never late for it.
	BatchEnd time.Time
	// Gone ends the wait for another attempt, and nothing else.
	Gone <-chan struct{}
	// Input, if set, is saved with the claim, and Tenant with it.
	Input  []byte
	Tenant string
	// Resume takes the key only if an earlier call has saved its input.
	Resume bool
	// OtherCodec says that the function has a Hooks.Codec, which may encrypt.
	OtherCodec bool
}

// Stored is the outcome of a completed record, read whole.
type Stored struct {
	Kind    result.Kind
	Data    []byte
	Expires time.Time
	// Checked is shared with the cached copy, for a reader to note that it has found
	// the data sound.
	Checked *atomic.Bool

	fingerprint string
}

// Call is one pass through the protocol. It belongs to one goroutine at a time.
type Call struct {
	// Wait starts as Config.Wait, and may be changed before an Acquire.
	Wait time.Duration

	config  *Config
	cache   *cache
	policy  *retry.Policy
	request Request
	key     string // empty once the call is unprotected
	timing  timing
	began   time.Time
	// seen is what Look found, at the time lookedAt.
	seen     *persistence.Record
	lookedAt time.Time
	// input is the request's, sealed.
	input *journal.Entry
	// held is a claim that has been neither run nor given back, and claimed the latest.
	held, claimed *Held
	// gaveUp is when a write of finished work last ran out of budget.
	gaveUp atomic.Pointer[time.Time]

	event         oncetype.Event
	storeTime     atomic.Int64
	storeRequests atomic.Int32
}

// Begin starts a call, which must be ended.
func (e *Engine) Begin(ctx context.Context, request Request) *Call {
	request.TTL = cmp.Or(request.TTL, e.config.TTL)
	return &Call{
		Wait: e.config.Wait, config: &e.config, cache: e.cache, policy: e.policy, request: request, key: request.Key,
		timing: newTiming(ctx, e.config.Lease, request.BatchEnd), began: time.Now(),
	}
}

// Look reads the record ahead of Acquire, which then needs no refused write to
// learn of it. A read that fails only loses that saving.
func (c *Call) Look(ctx context.Context) {
	if c.cache.get(c.key, c.began) != nil {
		return
	}
	ctx, cancel := c.timing.workContext(ctx)
	defer cancel()
	c.lookedAt = time.Now()
	if seen, err := c.get(ctx, c.key); err == nil && seen != nil && !seen.Running(c.lookedAt) {
		c.seen = seen
	}
}

// Outwait waits as Acquire would for a running attempt, but claims nothing. It
// returns false if that attempt is still running, and leaves any fault to Acquire.
func (c *Call) Outwait(ctx context.Context) bool {
	ctx, cancel := c.timing.workContext(ctx)
	defer cancel()
	asked := time.Now()
	seen, err := c.get(ctx, c.key)
	if err == nil {
		_, err = c.outwait(ctx, seen, asked)
	}
	return !errors.Is(err, fault.ErrInProgress)
}

// Acquire ends with the key held, with its outcome, or with an error, after
// which it may be called again.
func (c *Call) Acquire(ctx context.Context) (*Held, *Stored, error) {
	if cached := c.cache.get(c.key, time.Now()); cached != nil {
		if err := c.checkFingerprint(cached.fingerprint); err != nil {
			return nil, nil, err
		}
		c.event.Outcome, c.event.Cached = oncetype.OutcomeReplayed, true
		return nil, cached, nil
	}
	ctx, cancel := c.timing.workContext(ctx)
	defer cancel()

	seen, asked := c.seen, c.lookedAt
	if c.seen = nil; c.request.Resume {
		var err error
		c.Wait, asked = 0, time.Now()
		if seen, err = c.get(ctx, c.key); err != nil {
			return nil, nil, c.storeFailure(ctx, "reading", err)
		}
	}
	for range maxRounds {
		free, err := c.outwait(ctx, seen, asked)
		switch {
		case err != nil:
			return nil, nil, err
		case free != nil && free.Status == persistence.Completed:
			c.event.Outcome = oncetype.OutcomeReplayed
			stored, err := c.read(ctx, free)
			return nil, stored, err
		case ctx.Err() != nil:
			return nil, nil, notStarted(ctx)
		}
		asked = time.Now()
		c.held, err = c.claim(ctx, free)
		c.claimed = c.held
		var refused bool
		if seen, refused = refusal(err); !refused {
			return c.held, nil, err
		}
	}
	return nil, nil, c.contended()
}

// LeftOpen reports whether the function had an outcome that did not complete the record.
func (c *Call) LeftOpen() bool {
	return c.event.Outcome == oncetype.OutcomeUnstored && c.claimed.record.Status != persistence.Completed
}

// RunUnprotected runs a function with no record. The reason, if any, is reported.
func (c *Call) RunUnprotected(ctx context.Context, run func(context.Context) error, reason error) error {
	if ctx.Err() != nil {
		return notStarted(ctx)
	}
	c.key, c.event.Outcome, c.event.Attempt, c.event.Fault = "", oncetype.OutcomeUnprotected, 1, reason
	_, err := cutEffect(run(Unprotected(ctx)))
	return err
}

// read fetches a completed record's outcome, and caches it.
func (c *Call) read(ctx context.Context, record *persistence.Record) (*Stored, error) {
	content, err := result.Unpack(ctx, record, c.get)
	if err != nil {
		return nil, err
	}
	return c.remember(record, content), nil
}

func (c *Call) remember(record *persistence.Record, content result.Content) *Stored {
	stored := Stored{Kind: content.Kind, Data: content.Data, Expires: record.Expires, Checked: new(atomic.Bool), fingerprint: record.Fingerprint}
	c.cache.add(c.key, stored)
	return &stored
}

func (c *Call) checkFingerprint(stored string) error {
	if sent := c.request.Fingerprint; stored == "" || sent == "" || stored == sent {
		return nil
	}
	return fault.Mismatch("%s was first used with another fingerprint; send the same input, or a new key", c.key)
}

func notStarted(ctx context.Context) error {
	return fault.NotStarted("no time was left for the function: %w", ctx.Err())
}
