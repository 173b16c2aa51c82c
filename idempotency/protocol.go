package idempotency

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/lambdaonce/lambdaonce/internal/engine/result"
	"github.com/lambdaonce/lambdaonce/internal/fault"
	"github.com/lambdaonce/lambdaonce/internal/keys"
	"github.com/lambdaonce/lambdaonce/persistence"
)

// maxRounds bounds each loop that repeats because a record changed under it.
const maxRounds = 8

// protocol is what all calls of one wrapped function share.
type protocol struct {
	Config
	cache    *cache // nil when off
	disabled bool
}

func newProtocol(config Config) (*protocol, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, err
	}
	disabled, err := disabledByEnvironment()
	if err != nil {
		return nil, err
	}
	if disabled {
		config.logger().Warn("idempotency: "+disabledVariable+" is set, so no call is protected", "name", config.Name)
	}
	return &protocol{Config: config, cache: newCache(config.CacheBytes), disabled: disabled}, nil
}

// task is the work behind a key.
type task interface {
	// ready does what must precede the function and has no effects.
	ready() error
	// run calls the function. It returns nil if there is an outcome to store.
	run(ctx context.Context) error
	// outcome encodes what run left.
	outcome(ctx context.Context) (result.Outcome, error)
	// standIn is a small outcome, for when that one cannot be stored.
	standIn() result.Outcome
}

// settled is a completed record, read whole.
type settled struct {
	result.Outcome
	fingerprint string
	expires     time.Time
}

// call is one pass through the protocol.
type call struct {
	*protocol
	keys.Identity
	ttl       time.Duration
	recurring bool
	schedule  schedule
	began     time.Time

	event         Event
	storeTime     atomic.Int64
	storeRequests atomic.Int32
}

func (p *protocol) newCall(id keys.Identity, ttl time.Duration, recurring bool) *call {
	return &call{protocol: p, Identity: id, ttl: cmp.Or(ttl, p.TTL), recurring: recurring, began: time.Now()}
}

// run returns another attempt's outcome to replay, or nil if the task's own
// outcome is the answer.
func (c *call) run(ctx context.Context, work task) (*settled, error) {
	if cached := c.cache.get(c.Key, c.began); cached != nil {
		if err := c.checkFingerprint(cached.fingerprint); err != nil {
			return nil, err
		}
		c.event.Outcome, c.event.Cached = OutcomeReplayed, true
		return cached, nil
	}

	c.schedule = newSchedule(ctx, c.Lease)
	ctx, cancel := c.schedule.workContext(ctx)
	defer cancel()

	for range maxRounds {
		held, completed, err := c.acquire(ctx)
		if err != nil {
			return nil, err
		}
		if completed != nil {
			c.event.Outcome = OutcomeReplayed
			return c.read(ctx, completed)
		}
		if err := held.prepare(ctx, work); err == nil {
			return held.execute(ctx, work)
		} else if !isRefusal(err) {
			return nil, err
		}
	}
	return nil, c.contended()
}

// runUnprotected runs the task with no record, for the reason given.
func (c *call) runUnprotected(ctx context.Context, work task, reason error) error {
	if err := work.ready(); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return notStarted(ctx)
	}
	c.Key, c.event.Outcome, c.event.Attempt = "", OutcomeUnprotected, 1
	if !c.disabled {
		c.event.Fault = reason
	}
	return work.run(&attemptContext{Context: ctx, attempt: Attempt{Number: 1, nonce: newID()}})
}

// read fetches a completed record's outcome, and caches it.
func (c *call) read(ctx context.Context, record *persistence.Record) (*settled, error) {
	outcome, err := result.Unpack(ctx, record, c.get)
	if err != nil {
		return nil, err
	}
	stored := &settled{Outcome: outcome, fingerprint: record.Fingerprint, expires: record.Expires}
	c.cache.add(c.Key, *stored)
	return stored, nil
}

func (c *call) checkFingerprint(stored string) error {
	if stored == "" || c.Fingerprint == "" || stored == c.Fingerprint {
		return nil
	}
	return fault.Mismatch("%s was first used with another fingerprint; send the same input, or a new key", c.Key)
}

func (c *call) get(ctx context.Context, key string) (record *persistence.Record, err error) {
	c.request(ctx, func(ctx context.Context) { record, err = c.Store.Get(ctx, key) })
	return record, err
}

// put replaces the record seen, or an absent one if that is nil.
func (c *call) put(ctx context.Context, record persistence.Record, seen *persistence.Record, writes []persistence.Write) (err error) {
	when := persistence.Condition{Seen: seen, Now: time.Now()}
	c.request(ctx, func(ctx context.Context) {
		if len(writes) == 0 {
			err = c.Store.Put(ctx, record, when)
		} else {
			err = c.Store.(persistence.Transactor).Commit(ctx, record, when, writes)
		}
	})
	return err
}

// request limits and measures one store request.
func (c *call) request(ctx context.Context, send func(context.Context)) {
	sent := time.Now()
	ctx, cancel := context.WithDeadline(ctx, sent.Add(c.StoreTimeout))
	defer cancel()
	send(ctx)
	c.storeTime.Add(int64(time.Since(sent)))
	c.storeRequests.Add(1)
}

// refusal returns the record that refused a write, which may be nil.
func refusal(err error) (stored *persistence.Record, refused bool) {
	if refusal, ok := errors.AsType[*persistence.RefusedError](err); ok {
		return refusal.Stored, true
	}
	return nil, false
}

func isRefusal(err error) bool {
	_, refused := refusal(err)
	return refused
}

func notStarted(ctx context.Context) error {
	return fault.NotStarted("no time was left for the function: %w", ctx.Err())
}
